import re
from pathlib import Path

from harness import succeed

ROOT = Path(__file__).resolve().parents[2]


def test_generated_pages_are_current():
    succeed(ROOT / "tools/dev", "reference", Path.cwd())
    pages = list(Path().rglob("*.md"))
    assert len(pages) == 4
    for page in pages:
        assert page.read_text() == (ROOT / "docs" / page).read_text(), "run `tools/dev reference`"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [title.lower().replace(" ", "-") for title in titles], (
                    page,
                    anchor,
                )
