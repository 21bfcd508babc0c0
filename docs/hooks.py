"""Makes the README the first page of the manual's site."""

from pathlib import Path

from mkdocs.structure.files import File


def on_files(files, config):
    readme = Path(config.config_file_path).with_name("README.md").read_text("utf-8")
    content = readme.replace("](docs/", "](").replace("](CHANGELOG.md)", "](changelog.md)")
    changelog = Path(config.config_file_path).with_name("CHANGELOG.md").read_text("utf-8")
    files.append(File.generated(config, "index.md", content=content))
    files.append(File.generated(config, "changelog.md", content=changelog.replace("](docs/", "](")))
    return files
