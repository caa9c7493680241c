"""Task graphs in WfFormat, the JSON of WfCommons."""
