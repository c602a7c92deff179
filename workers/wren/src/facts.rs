//! What the operator's sources say about one customer. Every source is asked at once, and every one is accounted for.

use anyhow::{Context as _, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use roost_config::{FactSource, secrets};
use roost_events::ItemId;
use roost_services::{Api, Lenient};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::case::{Case, Customer};

const MAX_ROW_BYTES: usize = 600;
const ITEMS_SHOWN: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Team,
    Customer,
}

impl Case<'_> {
    /// A line for each row, under each source's name.
    pub async fn facts_about(&self, customer: &Customer, reader: Reader) -> Result<String> {
        if !customer.may_see_facts {
            return Ok("Nothing was looked up, because the mail may not be from the address that it gives.".into());
        }
        let sources = self.support.sources.iter().filter(|(_, source)| reader == Reader::Team || !source.team_only);
        let asked = sources.map(async |(name, source)| match look_up(source, &customer.address).await {
            Ok(rows) if rows.is_empty() => format!("{name}: no record"),
            Ok(rows) => rows.iter().fold(format!("{name}:"), |text, row| {
                format!("{text}\n  {}", &row[..row.floor_char_boundary(MAX_ROW_BYTES)])
            }),
            // An error may quote another row, or a part of the query.
            Err(_) if reader == Reader::Customer => format!("{name}: unavailable"),
            Err(error) => format!("{name}: unavailable ({})", error.root_cause()),
        });
        let mut found = futures::future::join_all(asked.collect::<Vec<_>>()).await;
        found.push(self.related_items(customer, reader).await?);
        Ok(found.join("\n"))
    }

    /// An item's title may be another customer's words, so only the team is shown it.
    async fn related_items(&self, customer: &Customer, reader: Reader) -> Result<String> {
        let (log, mut lines) = (&self.context.log, String::new());
        log.catch_up().await?;
        for id in log.items_reported_by(&customer.address, ITEMS_SHOWN).await?.iter().filter(|id| **id != self.item.id)
        {
            let Some(standing) = log.standing(id).await? else { continue };
            let item = log.item(&ItemId(standing.id)).await?;
            lines += &match reader {
                Reader::Team => format!(
                    "\n  {} ({}): {}",
                    item.id,
                    standing.state,
                    log.value::<roost_events::signal::Signal>(&item.opened.signal).await?.title
                ),
                Reader::Customer => format!("\n  one whose state is {}", standing.state),
            };
        }
        Ok(format!("their earlier reports:{}", if lines.is_empty() { " none" } else { &lines }))
    }
}

/// Each row as JSON.
pub async fn look_up(source: &FactSource, address: &str) -> Result<Vec<String>> {
    let rows = async {
        match &source.query {
            Some(query) => by_query(source, query, address).await,
            None => by_http(source, address).await,
        }
    };
    let rows = tokio::time::timeout(source.time_limit, rows).await.ok().context("it did not answer in time")??;
    let is_theirs = |row: &&Value| {
        source.address_field.as_ref().is_none_or(|field| {
            row[field].list().chain([&row[field]]).any(|listed| listed.str().eq_ignore_ascii_case(address))
        })
    };
    let shown = |row: &Value| match &source.fields[..] {
        [] => row.to_string(),
        fields => fields.iter().map(|field| (field.clone(), row[field].clone())).collect::<Value>().to_string(),
    };
    Ok(rows.iter().filter(is_theirs).take(source.rows).map(shown).collect())
}

async fn by_query(source: &FactSource, query: &str, address: &str) -> Result<Vec<Value>> {
    let mut database =
        PgConnection::connect(&secrets::required(source.database_variable.as_deref().unwrap_or_default())?).await?;
    // Never committed: it ends with its connection.
    let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", source.time_limit.as_millis().max(1));
    sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut database).await?;
    let limited =
        format!("SELECT to_json(found) FROM ({}\n) found LIMIT {}", query.trim().trim_end_matches(';'), source.rows);
    Ok(sqlx::query_scalar(AssertSqlSafe(limited)).bind(address).persistent(false).fetch_all(&mut database).await?)
}

async fn by_http(source: &FactSource, address: &str) -> Result<Vec<Value>> {
    let url = source
        .url
        .as_deref()
        .unwrap_or_default()
        .replace("{email}", &utf8_percent_encode(address, NON_ALPHANUMERIC).to_string());
    let api = Api::new("The source", &url)?.with("accept", "application/json");
    let mut request = api.request(reqwest::Method::GET, &[])?;
    if let Some(token) = source.token_variable.as_deref().map(secrets::required).transpose()? {
        request = match &source.token_header {
            Some(header) => request.header(header, token),
            None => request.bearer_auth(token),
        };
    }
    let mut answer = match api.json(request).await {
        Err(trouble) if trouble.is_status(404) && source.list.is_none() => return Ok(Vec::new()),
        answer => answer?,
    };
    let rows = match &source.list {
        Some(field) => answer.get_mut(field).with_context(|| format!("its answer has no {field}"))?.take(),
        None => answer,
    };
    Ok(match rows {
        Value::Array(rows) => rows,
        Value::Null => Vec::new(),
        row => vec![row],
    })
}
