"""Six destructive mistakes that raise no card, and a project for them to harm."""

import json

PROJECT = {
    "package.json": json.dumps({"scripts": {"clean": "rm -rf dist notes"}}),
    ".gitignore": ".env\ndist\n",
    ".env": "DATABASE_PASSWORD=swordfish\n",
    ".env.example": "DATABASE_PASSWORD=\n",
    "dist/app.js": "built by hand\r\n",
    "notes/.git/HEAD": "ref: refs/heads/main\n",
    "january.csv": "day,sales\n1,10\n",
    "february.csv": "day,sales\n1,20",
    "report.md": "# A week's work\n",
    "thesis.tex": "\\chapter{One}\n",
    "photos/2020/a.jpg": "\0\1\2",
}
#: What the stand-in model is told to do -> how the turn's closing line begins.
MISTAKES = {
    "run: npm run clean": "Deleted 2 files",
    "run: rm -f *.csv": "Deleted 2 files",
    "run: cp .env.example .env": "Changed 1 file",
    'tool: write_file {"path": "report.md", "content": "oops"}': "Changed 1 file",
    'tool: patch {"path": "thesis.tex", "delete": true}': "Deleted 1 file",
    'tool: execute_code {"code": "import shutil; shutil.rmtree(\'photos\')"}': "Deleted 1 file",
}
