//! Chooses one combination of a job's matrix.

use serde_json::{Map, Value};

use crate::files::{list_elements, list_entries};
use crate::pattern;

const MAX_COMBINATIONS: usize = 256;

/// Returns the first combination that runs on Linux with released tools.
pub fn select_combination(matrix: &Value) -> Value {
    let axes =
        Vec::from_iter(list_entries(matrix).filter(|(name, _)| !["include", "exclude"].contains(&name.as_str())));
    let mut combinations = if axes.is_empty() { Vec::new() } else { vec![Map::new()] };
    for (name, values) in &axes {
        let extend = |combination: Map<String, Value>| {
            let values = list_elements(values)
                .iter()
                .filter(|value| is_ordinary(value) || !list_elements(values).iter().any(is_ordinary));
            values.map(move |value| combination.clone().into_iter().chain([((*name).clone(), value.clone())]).collect())
        };
        combinations = combinations.into_iter().flat_map(extend).take(MAX_COMBINATIONS).collect();
    }
    let is_excluded = |combination: &Map<String, Value>| {
        list_elements(&matrix["exclude"])
            .iter()
            .any(|rule| list_entries(rule).all(|(name, value)| combination.get(name) == Some(value)))
    };
    combinations.retain(|combination| !is_excluded(combination));

    // An `include` entry extends each combination whose axes it agrees with, and otherwise adds one.
    let original_count = combinations.len();
    for entry in list_elements(&matrix["include"]).iter().filter_map(Value::as_object).take(MAX_COMBINATIONS) {
        let agrees = |combination: &&mut Map<String, Value>| {
            axes.iter().all(|(name, _)| entry.get(*name).is_none_or(|value| combination.get(*name) == Some(value)))
        };
        let matching = Vec::from_iter(combinations[..original_count].iter_mut().filter(agrees));
        let is_new = matching.is_empty();
        matching.into_iter().for_each(|combination| combination.extend(entry.clone()));
        combinations.extend(is_new.then(|| entry.clone()));
    }
    let is_preferred = |combination: &&Map<String, Value>| {
        combination.values().all(is_ordinary) && combination.get("experimental") != Some(&Value::Bool(true))
    };
    combinations.iter().find(is_preferred).or(combinations.first()).cloned().unwrap_or_default().into()
}

fn is_ordinary(value: &Value) -> bool {
    !pattern!(r"(?i)windows|macos|nightly|beta|canary|pypy|jruby|truffle|head|-dev|-rc|-ea")
        .is_match(&value.to_string())
}
