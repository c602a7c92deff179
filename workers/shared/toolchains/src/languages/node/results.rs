//! The result formats of Jest and node:test.

use serde_json::Value;

use crate::pattern;
use crate::results::{Results, Status};

/// What `jest --json` writes.
pub fn read_jest_report(report: &[u8], results: &mut Results) {
    let report: Value = serde_json::from_slice(report).unwrap_or_default();
    let Some(files) = report["testResults"].as_array() else { return };
    results.has_runner = true;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for file in files {
        let path = text(&file["name"]).replace(&format!("{}/", crate::WORK_DIRECTORY), "");
        let tests = file["assertionResults"].as_array().map_or(&[][..], Vec::as_slice);
        if tests.is_empty() && file["status"] == "failed" {
            results.add_result(path.clone(), Status::Failed(text(&file["message"])));
        }
        for test in tests {
            let status = match test["status"].as_str() {
                Some("passed") => Status::Passed,
                Some("failed") => {
                    Status::Failed(test["failureMessages"].as_array().into_iter().flatten().map(text).collect())
                }
                _ => Status::Skipped(String::new()),
            };
            results.add_result(format!("{path}::{}", text(&test["fullName"])), status);
        }
    }
}

/// node:test's `spec` reporter, which is its default from Node 23 on.
pub fn read_spec_output(output: &str, results: &mut Results) {
    let Some((listing, failures)) =
        output.split_once("\nℹ tests ").or(output.strip_prefix("ℹ tests ").map(|rest| ("", rest)))
    else {
        return;
    };
    results.has_runner = true;
    let mut suites = Vec::new();
    for captures in
        listing.lines().filter_map(|line| pattern!(r"^( *)([▶✔✖﹣⚠]) (.*?)(?: \([\d.]+ms\))?( # .*)?$").captures(line))
    {
        suites.truncate(captures[1].len() / 2);
        suites.push(captures[3].to_owned());
        let status = match &captures[2] {
            "▶" => continue,
            _ if captures.get(4).is_some() => Status::Skipped(captures[4].into()),
            "✔" => Status::Passed,
            _ => {
                let message = failures.split_once(&format!("✖ {}", &captures[3])).map_or("", |(_, rest)| rest);
                Status::Failed(message.split("\n✖ ").next().unwrap_or_default().into())
            }
        };
        results.add_result(suites.join(" > "), status);
    }
}
