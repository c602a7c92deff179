//! What the scripted model says unless a test says otherwise.

use serde_json::{Value, json};

use super::{BUGGY_LINE, FIXED_LINE, REGRESSION_TEST, Reply, Seen, shipping_with};

impl Seen {
    pub fn asker(&self) -> &'static str {
        let briefs = [
            ("aggregator", "You are the aggregator"),
            ("business_value", "You judge business value"),
            ("strategic_fit", "You judge strategic fit"),
            ("architect", "You are the architect"),
            ("ux", "You speak for the user"),
            ("effort", "You judge effort"),
            ("devils_advocate", "You are the devil's advocate"),
            ("synthesizer", "You are the synthesizer"),
            ("reviewer", "You review a bug fix"),
            ("sort", "Sort the latest mail"),
            ("investigate", "Find out what happened"),
            ("reply", "Write the `reply`"),
        ];
        let text = self.text();
        briefs.into_iter().find(|(_, brief)| text.contains(brief)).map_or("fixer", |(member, _)| member)
    }
}

/// A member's agreeable answer, with `changes` made to it.
pub fn panel_answer(member: &str, changes: Value) -> Reply {
    let own = match member {
        "aggregator" => json!({ "looks_like": "bug", "duplicate_of": null }),
        "architect" => json!({ "isolated": true, "score": 8 }),
        "effort" => json!({ "size": "XS", "score": 9 }),
        "devils_advocate" => json!({ "score": 6 }),
        "reviewer" => json!({ "special_casing": false, "silences_symptom": false }),
        "synthesizer" => json!({ "verdict": "fix" }),
        _ => json!({ "score": 7 }),
    };
    let mut answer = json!({ "reasoning": format!("The {member} has read the trace."), "sources": ["report"] });
    if member == "reviewer" {
        answer.as_object_mut().unwrap().remove("sources");
    }
    for fields in [own, changes] {
        answer.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    Reply::Text(answer.to_string())
}

/// A script in which one member answers differently.
pub fn member_says(member: &'static str, changes: Value) -> impl FnMut(&Seen) -> Option<Reply> {
    move |seen| (seen.asker() == member).then(|| panel_answer(member, changes.clone()))
}

pub fn agreeable(seen: &Seen) -> Reply {
    let write_test = ("write_file", json!({ "path": "tests/test_regression.py", "content": REGRESSION_TEST }));
    let edit = json!({ "path": "shop/shipping.py", "find": BUGGY_LINE, "replace": FIXED_LINE });
    match (seen.asker(), seen.body["tools"].is_array(), seen.turn()) {
        ("fixer", true, 0) => Reply::Calls(vec![
            ("search", json!({ "pattern": "RATES\\[" })),
            ("read_file", json!({ "path": "shop/shipping.py" })),
        ]),
        ("fixer", true, 1) => Reply::Calls(vec![write_test, ("run_tests", json!({}))]),
        ("fixer", true, 2) => Reply::Calls(vec![("edit_file", edit), ("run_tests", json!({}))]),
        ("fixer", true, _) => Reply::Text("Done.".into()),
        ("fixer", false, 0) => Reply::Text(format!("Here is the test:\n```python\n{REGRESSION_TEST}```")),
        ("fixer", false, _) if seen.text().contains("Answer in JSON") => {
            Reply::Text(json!({ "edits": [edit] }).to_string())
        }
        ("fixer", false, _) => Reply::Text(format!(
            "```python\n{}```\nThen run:\n```\npython3 -m unittest\n```",
            shipping_with(FIXED_LINE)
        )),
        (member, ..) => super::wren_answer(seen, "triage", "bug", "Thank you. The team will look into it.")
            .unwrap_or_else(|| panel_answer(member, json!({}))),
    }
}
