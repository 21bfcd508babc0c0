from specklekit.io.address import reading
from specklekit.io.outputs import empty_folder, to_json, to_toml, write_csv, write_new
from specklekit.io.stored import stored_result

__all__ = ["empty_folder", "reading", "stored_result", "to_json", "to_toml", "write_csv", "write_new"]
