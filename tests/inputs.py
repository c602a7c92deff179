"""`make inputs`: real mail, webhooks, sequences and duplicate reports, against the values that come with them."""

import gzip
import hashlib
import hmac
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

ROOST, CORPUS = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
SECRET = "made-up-secret"
LEAST_RECALL = 0.88
MAIL_FIELDS = ["from", "subject", "message_id", "kind", "forwarded_from", "reply_to"]


def roost(*arguments):
    ran = subprocess.run(
        [ROOST, "--json", *arguments], check=False, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}
    )
    if ran.returncode != 0:
        raise RuntimeError(ran.stderr.strip())
    return [json.loads(line) for line in ran.stdout.split("\n") if line]


def expectations(folder):
    return [json.loads(line) for line in (CORPUS / folder / "expected.jsonl").read_text().splitlines()]


def inspect(folder, row):
    headers = [f"--header={name}: {value}" for name, value in row.get("headers", {}).items()]
    return roost("inspect", CORPUS / folder / row["file"], "--source", row.get("source", "mail"), *headers)[0]


def differences(wanted, found):
    for field, value in wanted.items():
        if field == "body_contains":
            if value and " ".join(value.split()) not in " ".join(found["body"].split()):
                yield f"the body lacks {value!r}"
        elif found.get(field) != value and not (field == "attachments" and value is None):
            yield f"{field} is {found.get(field)!r}, not {value!r}"


def check_mail(row):
    return differences(
        {field: row[field] for field in [*MAIL_FIELDS, "body_contains", "attachments"]}, inspect("mail", row)
    )


def check_webhook(row):
    found = inspect("webhooks", row)
    wanted = {field: row[field] for field in ["outside_id", "title", "top_frame"] if row[field] is not None}
    yield from differences(wanted | {field: row[field] for field in ["source", "event", "action"]}, found)
    yield from differences(row["facts"], found["facts"] | {"body": found["body"]})


def deliver(url, step):
    body, now = (CORPUS / "field" / step["file"]).read_bytes(), str(int(time.time()))

    def sign(content):
        return hmac.new(SECRET.encode(), content, hashlib.sha256).hexdigest()

    path, proof = {
        "mail": ("mail/raw", {"Authorization": f"Bearer {SECRET}"}),
        "sentry": ("sentry", {"Sentry-Hook-Signature": sign(body)}),
        "github": ("github", {"X-Hub-Signature-256": f"sha256={sign(body)}"}),
        "slack": (
            "slack",
            {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": "v0=" + sign(f"v0:{now}:".encode() + body)},
        ),
    }[step["source"]]
    request = urllib.request.Request(f"{url}/hooks/{path}", body, step["headers"] | proof)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def check_steps(case, url, data):
    letters, before = {}, {}
    for step in case["steps"]:
        item = deliver(url, step).get("item")
        after = {row["id"]: row for row in roost("items", "--data", data)}
        growth = sum(row["signals"] for row in after.values()) - sum(row["signals"] for row in before.values())
        change = (len(after) - len(before), growth)
        allowed = {"new_item": [(1, 1)], "joins_item": [(0, 1)], "no_new_item": [(0, 0), (0, 1)]}
        if change not in allowed.get(step["outcome"], [(0, 0)]):
            yield f"{step['file']} added {change[0]} items and {change[1]} signals, which is not {step['outcome']}"
        if step["item"] and letters.setdefault(step["item"], item) != item:
            yield f"{step['file']} is not in item {step['item']}"

        checks = dict(step["checks"])
        # With nothing recorded, nothing can be answered or fixed.
        for promise in ["may_reply", "may_start_fix"]:
            if checks.pop(promise, None) is False and growth:
                yield f"{step['file']} was recorded, though {promise} is false"
        if "reporter" in checks and checks.pop("reporter") not in after[item]["reporters"]:
            yield f"{step['file']} has the reporters {after[item]['reporters']}"
        yield from differences(checks, inspect("field", step))
        before = after
    if len(before) != case["work_items"]:
        yield f"there are {len(before)} items"


def check_case(case):
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        address, data = f"127.0.0.1:{probe.getsockname()[1]}", Path(folder) / "data"
        probe.close()
        secrets = ["SENTRY_SECRET", "MAIL_TOKEN", "FORGE_WEBHOOK_SECRET", "SLACK_SIGNING_SECRET"]
        variables = {f"ROOST_{name}": SECRET for name in secrets} | {"PATH": os.environ["PATH"]}
        command = [ROOST, "up", "--data", data, "--listen", address]
        with subprocess.Popen(command, cwd=folder, env=variables, stderr=subprocess.PIPE, text=True) as instance:
            try:
                said = instance.stderr.readline()
                yield from check_steps(case, f"http://{address}", data) if "is ready" in said else [said]
            finally:
                instance.terminate()
                instance.communicate()


def check_all(folder, check):
    rows, wrong = expectations(folder), 0
    for row in rows:
        try:
            faults = list(check(row))
        except RuntimeError as error:
            faults = [str(error)]
        wrong += bool(faults)
        for fault in faults:
            print(f"{folder}/{row.get('file') or row['case']}: {fault}")
    print(f"{folder}: {len(rows) - wrong} of {len(rows)} right")
    return wrong == 0


def check_duplicates(path):
    with gzip.open(path, "rt") as lines:
        reports = [json.loads(line) for line in lines]
    group = {report["id"]: report["duplicate_of"] or report["id"] for report in reports}
    repeats = {report["id"] for report in reports if report.pop("duplicate_of")}
    with tempfile.NamedTemporaryFile("w") as unlabelled:
        unlabelled.writelines(json.dumps(report) + "\n" for report in reports)
        unlabelled.flush()
        found = roost("similar", unlabelled.name)

    def is_hit(row, count):
        return any(group[other] == group[row["id"]] for other in row["candidates"][:count])

    recall = {
        count: sum(is_hit(row, count) for row in found if row["id"] in repeats) / len(repeats) for count in (1, 5, 10)
    }
    merged = [is_hit(row, 1) for row in found if row["merged"]]
    figures = ", ".join(f"recall@{count} {share:.3f}" for count, share in recall.items())
    print(f"duplicates/{path.name}: {figures}; merged by their stack {len(merged)}, labelled duplicates {sum(merged)}")
    return recall[5] >= LEAST_RECALL


results = [check_all("mail", check_mail), check_all("webhooks", check_webhook), check_all("field", check_case)]
results += [check_duplicates(path) for path in sorted((CORPUS / "duplicates").glob("*.jsonl.gz"))]
sys.exit(0 if all(results) else 1)
