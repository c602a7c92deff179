//! The peers' own scripts, in the folder that `PEERS` names.

use std::path::PathBuf;

use serde_json::Value;
use tokio::process::Command;

use crate::harness::Ran;

fn folder() -> Option<PathBuf> {
    std::env::var_os("PEERS").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// What Python prints there. `None` without the folder.
pub async fn python(arguments: &[&str]) -> Option<String> {
    let ran = Ran::from(Command::new("python3").arg("-B").args(arguments).current_dir(folder()?)).await;
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    Some(ran.stdout)
}

/// Runs one, and prints each of our figures over the one at its JSON pointer.
pub async fn compare(script: &str, ours: &[(&str, f64)]) {
    let Some(line) = python(&[script]).await else { return };
    let theirs: Value = line.parse().unwrap();
    println!("{theirs}");
    for (pointer, figure) in ours {
        let other =
            theirs.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("{script} has no {pointer}"));
        println!("  {pointer}: ours {figure:.3}, theirs {other}, ratio {:.3}", figure / other);
    }
}
