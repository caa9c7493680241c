"""The offline driver, and the readers of files and objects that both drivers share."""
