from scripts.names import current_names, released_names


def test_every_released_command_key_value_metric_and_argument_still_exists():
    assert released_names() and not released_names() - current_names()
