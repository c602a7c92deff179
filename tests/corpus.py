"""Runs the real executable on a folder of real bugs. docs/proof.md describes the folder.

Each bug's source comes from its package registry, by that registry's own client.
"""

import argparse
import difflib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import textwrap
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "nightroost" / "corpus"


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def source(bug, version):
    """The unpacked source archive of one release."""
    name, folder = bug["package"], CACHE / f"{bug['package']}-{version}"
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        if bug["registry"] == "pypi":
            pip = [sys.executable, "-m", "pip"]
            run(*pip, "download", "--no-deps", f"--no-binary={name}", f"{name}=={version}", cwd=work)
        elif bug["registry"] == "npm":
            run("npm", "pack", f"{name}@{version}", cwd=work)
        else:
            run("cargo", "info", f"{name}@{version}", cwd=work)
            home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
            shutil.copy(next(home.glob(f"registry/cache/*/{name}-{version}.crate")), work)
        with tarfile.open(next(Path(work).iterdir())) as archive:
            archive.extractall(Path(work) / "source")
        next((Path(work) / "source").iterdir()).rename(folder)
    return folder


def regression_test(bug):
    """The bug's reproduction, as a file that the project's runner picks up."""
    code = bug["reproduction"]
    if bug["registry"] == "pypi":
        named = [word for word in bug["test_command"].split("--deselect")[0].split() if word.endswith(".py")]
        return (named or ["tests/test_reported.py"])[0], f"\n\ndef test_reported():\n{textwrap.indent(code, '    ')}"
    if bug["registry"] == "npm":
        body = code.replace("require('./')", "require('../')")
        return "test/reported.js", f"require('tape')('reported', (t) => {{\n{body}t.pass();\nt.end();\n}});\n"
    return bug["reproduction_file"], code


class Case:
    def __init__(self, roost, bug, work):
        self.roost, self.bug, self.work, self.repo = roost, bug, work, work / "repo"
        shutil.copytree(source(bug, bug["buggy_version"]), self.repo)
        dependencies = shlex.join(bug["test_dependencies"])
        setup = {
            "pypi": f"pip install -e . {dependencies}",
            "npm": f"npm pkg delete devDependencies && npm install --no-save --ignore-scripts {dependencies}",
            "crates": "cargo test --no-run",
        }[bug["registry"]]
        policy = f"setup = {json.dumps(setup)}\ntest = {json.dumps(bug['test_command'])}\n"
        self.git("init", "--initial-branch=main")
        self.commit({".roost/policy.toml": policy})
        (work / "report.txt").write_text("\n\n".join(bug[part] or "" for part in ["title", "report", "traceback"]))

    def git(self, *arguments):
        return run("git", "-c", "user.name=Corpus", "-c", "user.email=corpus@example.com", *arguments, cwd=self.repo)

    def commit(self, files):
        for name, content in files.items():
            (self.repo / name).parent.mkdir(exist_ok=True)
            (self.repo / name).write_text(content)
        self.git("add", "--all", "--force")
        self.git("commit", "--message=Change")

    def ask(self, *arguments):
        command = [self.roost, *arguments, "--json", "--repo", self.repo, "--data", CACHE / "data"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stderr)
        return json.loads(done.stdout)

    def prove(self, files, start="main"):
        """Proves the regression test together with `files`."""
        self.git("checkout", "-B", "change", start)
        path, test = regression_test(self.bug)
        before = (self.repo / path).read_text() if (self.repo / path).exists() else ""
        self.commit({path: before + test, **files})
        self.git("checkout", "main")
        return self.ask("prove", "--base", start, "--head", "change")

    def upstream_fixes(self):
        """The fixed release's file. It holds other changes too, so after it come its hunks, one at a time."""
        (path,) = self.bug["fix_files"]
        old, new = (
            (source(self.bug, self.bug[version]) / path).read_text().splitlines(keepends=True)
            for version in ["buggy_version", "fixed_version"]
        )
        yield "the whole file", {path: "".join(new)}
        for number, hunk in enumerate(difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(), 1):
            (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
            yield f"hunk {number}", {path: "".join(old[:old_start] + new[new_start:new_end] + old[old_end:])}

    def check(self):
        files = self.ask("locate", self.work / "report.txt")["files"]
        rank = next((place for place, path in enumerate(files, 1) if path in self.bug["fix_files"]), None)
        alone = self.prove({})
        results = {"builds": alone["old_tests"] > 0, "located": rank is not None and rank <= 3, "proven": False}
        results["test alone refused"] = results["builds"] and not alone["proven"]
        note = alone["reasons"]
        for name, fix in self.upstream_fixes() if results["builds"] else []:
            proof = self.prove(fix)
            if proof["proven"]:
                results["proven"], note = True, f"by {name}, {proof['old_tests']} old tests"
                break
            note = proof["reasons"] if name == "the whole file" else note
        return results, f"rank {rank}; {note}"

    def score(self, panel):
        """A fix counts if it is proven and also passes the reproduction, which the model never saw."""
        fix = self.ask("fix", self.work / "report.txt", *([] if panel else ["--no-panel"]))
        changed = self.git("diff", "--name-only", "main", fix["branch"]).split() if fix["branch"] else []
        sources = {path: self.git("show", f"{fix['branch']}:{path}") for path in changed if "test" not in path}
        is_right = bool(sources) and self.prove(sources)["proven"]
        return {"proven": fix["outcome"] == "fixed", "right": is_right}, f"{fix['outcome']}, item {fix['item']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roost", type=lambda path: Path(path).resolve())
    parser.add_argument("folder", type=Path)
    parser.add_argument("--score", action="store_true", help="let the configured model try each bug")
    parser.add_argument("--panel", action="store_true", help="and let the panel sit first")
    options = parser.parse_args()
    if not (options.folder / "bugs.jsonl").exists():
        parser.error("give a folder with a bugs.jsonl, as in: make corpus CORPUS=FOLDER")
    bugs = [json.loads(line) for line in (options.folder / "bugs.jsonl").read_text().splitlines()]

    totals = {}
    for bug in bugs:
        with tempfile.TemporaryDirectory() as work:
            case = Case(options.roost, bug, Path(work))
            results, note = case.score(options.panel) if options.score else case.check()
        for name, holds in results.items():
            totals[name] = totals.get(name, 0) + holds
        missed = ", ".join(f"not {name}" for name, holds in results.items() if not holds)
        print(f"{bug['id']}: {missed or 'ok'} ({note})", flush=True)
    print(", ".join(f"{name} {count} of {len(bugs)}" for name, count in totals.items()))
    allowed_misses = {"located": len(bugs) // 12}
    return not options.score and any(len(bugs) - count > allowed_misses.get(name, 0) for name, count in totals.items())


if __name__ == "__main__":
    sys.exit(main())
