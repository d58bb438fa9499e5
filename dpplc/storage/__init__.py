"""Files that dpplc writes and reads back. The format is in docs/development/file-format.md."""
