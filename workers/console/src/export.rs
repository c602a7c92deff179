//! Lists as CSV.

use axum::Extension;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use roost_commands::wire::{Page, WhichRuns};
use roost_commands::{Answer, Call, invalid, items, ledger};

use crate::frame::framed;

/// A spreadsheet would run a cell that starts like a formula. Some split a line at semicolons or tabs too.
fn as_text(cell: &str) -> String {
    let (mut text, mut may_start) = (String::new(), true);
    for letter in cell.chars() {
        if may_start && "=+-@＝＋－＠".contains(letter) {
            text.push('\'');
        }
        may_start = ";\t\r\n".contains(letter) || may_start && (letter.is_whitespace() || letter == '"');
        text.push(letter);
    }
    text
}

async fn download<const N: usize>(
    call: &Call,
    name: &str,
    heads: [&str; N],
    rows: Answer<Vec<[String; N]>>,
) -> Response {
    let written = rows.and_then(|rows| {
        // Excel reads UTF-8 only with the mark.
        let mut writer = csv::Writer::from_writer(Vec::from("\u{feff}"));
        writer.write_record(heads).map_err(invalid)?;
        rows.iter().try_for_each(|row| writer.write_record(row.iter().map(|cell| as_text(cell)))).map_err(invalid)?;
        writer.into_inner().map_err(invalid)
    });
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename={name}.csv")),
    ];
    match written {
        Ok(bytes) => (headers, bytes).into_response(),
        Err(problem) => framed(call, Err(problem)).await,
    }
}

pub async fn items(Extension(call): Extension<Call>) -> Response {
    let rows = async {
        let (mut rows, mut after) = (Vec::new(), 0);
        while let page = items::list_items(&call, Page { after }).await?
            && let Some(last) = page.last()
        {
            after = last.position;
            rows.extend(page.into_iter().map(|item| {
                let (opened, reporters) = (item.opened.format("%F %T").to_string(), item.reporters.join(" "));
                [
                    item.id,
                    item.title,
                    item.state.to_string(),
                    item.project,
                    item.source,
                    opened,
                    item.signals.to_string(),
                    reporters,
                    item.cost_usd.to_string(),
                ]
            }));
        }
        Ok(rows)
    };
    download(
        &call,
        "items",
        ["id", "title", "state", "project", "source", "opened_utc", "signals", "reporters", "cost_usd"],
        rows.await,
    )
    .await
}

pub async fn runs(Extension(call): Extension<Call>) -> Response {
    let runs = ledger::list_runs(&call, WhichRuns { limit: Some(10_000), ..WhichRuns::default() }).await;
    let row = |run: roost_commands::wire::Run| {
        let [seconds, measured, assumed] =
            [run.seconds, run.measured_usd, run.assumed_usd].map(|value| value.to_string());
        [
            run.time.format("%F %T").to_string(),
            run.agent,
            run.item.unwrap_or_default(),
            run.title.unwrap_or_default(),
            run.models,
            run.outcome,
            seconds,
            measured,
            assumed,
        ]
    };
    let heads = ["ended_utc", "agent", "item", "title", "models", "outcome", "seconds", "measured_usd", "assumed_usd"];
    download(&call, "runs", heads, runs.map(|runs| runs.into_iter().map(row).collect())).await
}
