//! The line between the two executables is drawn with crates.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::{DependencyKind, MetadataCommand};

/// By the start of the crate's name.
const NOT_FOR_THE_AGENT: &[&str] = &[
    // Databases
    "roost-log",
    "sqlx",
    "postgres",
    "tokio-postgres",
    "rusqlite",
    // Mail
    "lettre",
    "mail-send",
    "async-imap",
    // S3
    "roost-blobs",
    "aws-",
    "object_store",
    "rust-s3",
    // Forges
    "roost-forge",
    "octocrab",
    "gitea",
    "forgejo",
];
const NOT_FOR_ROOST: &[&str] = &["roost-models", "roost-sandbox", "roost-agent", "roost-verify", "roost-runner"];

type Graph = BTreeMap<String, Vec<String>>;

fn graph() -> Graph {
    let host = format!("--filter-platform={}-unknown-linux-gnu", std::env::consts::ARCH);
    let metadata = MetadataCommand::new().other_options(["--offline".into(), host]).exec().unwrap();
    let mut graph = Graph::new();
    for node in &metadata.resolve.as_ref().unwrap().nodes {
        let linked = node
            .deps
            .iter()
            .filter(|dependency| dependency.dep_kinds.iter().any(|used| used.kind == DependencyKind::Normal));
        let names = linked.map(|dependency| metadata[&dependency.pkg].name.to_string());
        graph.entry(metadata[&node.id].name.to_string()).or_default().extend(names);
    }
    graph
}

fn forbidden_reached(graph: &Graph, library: &str, forbidden: &[&str]) -> Vec<String> {
    let (mut reached, mut next) = (BTreeSet::new(), vec![library.to_owned()]);
    while let Some(name) = next.pop() {
        if reached.insert(name.clone()) {
            next.extend(graph[&name].clone());
        }
    }
    // aws-lc is the TLS library.
    reached
        .into_iter()
        .filter(|name| !name.starts_with("aws-lc") && forbidden.iter().any(|start| name.starts_with(start)))
        .collect()
}

#[test]
fn neither_executable_links_the_others_powers() {
    let graph = graph();
    assert_eq!(forbidden_reached(&graph, "roost-runner", NOT_FOR_THE_AGENT), [""; 0]);
    assert_eq!(forbidden_reached(&graph, "roost-cli", NOT_FOR_ROOST), [""; 0]);
    assert_eq!(graph["nightroost"], ["roost-cli", "roost-runner"]);
}

#[test]
fn a_forbidden_crate_is_found_however_deep_it_is_added() {
    let mut graph = graph();
    graph.get_mut("roost-sandbox").unwrap().push("sqlx".into());
    graph.get_mut("roost-panel").unwrap().push("roost-models".into());
    assert!(forbidden_reached(&graph, "roost-runner", NOT_FOR_THE_AGENT).contains(&"sqlx".into()));
    assert_eq!(forbidden_reached(&graph, "roost-cli", NOT_FOR_ROOST), ["roost-models"]);
}

#[test]
fn each_main_calls_only_its_own_library() {
    let roost = include_str!("../../workers/nightroost/src/bin/roost.rs");
    let agent = include_str!("../../workers/nightroost/src/bin/roost-agent.rs");
    assert!(!roost.contains("roost_runner") && !agent.contains("roost_cli"));
}
