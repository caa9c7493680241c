from pathlib import Path


def job(number, submit, run):
    return f"{number} {submit} -1 {run} 2 -1 -1 2 {run} -1 1 1 1 -1 1 -1 -1 -1\n"


def test_sites_are_compared_alone_and_sharing(trimtab):
    Path("busy.swf").write_text("; MaxProcs: 2\n" + job(1, 0, 100) + job(2, 50, 50))
    Path("calm.swf").write_text("; MaxProcs: 2\n" + job(1, 0, 10) + job(2, 200, 10))
    answer = trimtab("simulate-sites", "busy.swf", "calm.swf", "--jobs-out", "jobs.csv", "--json").json
    assert [answer[how]["from busy"]["mean_bounded_slowdown"] for how in ("alone", "shared")] == [1.5, 1]
    assert "busy/2,50,50,100,calm" in Path("jobs.csv").read_text()
    assert "Turnaround, K = 1" in trimtab("simulate-sites", "busy.swf", "calm.swf", "--copies", 1).out
    assert trimtab("simulate-sites", "busy.swf", "calm.swf", "--jobs-out", "calm.swf").status == 2
