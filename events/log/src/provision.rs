//! The schema, and one login for each role with only that role's rights.

use anyhow::{Context, Result, bail};
use roost_events::{KINDS, Role};
use sqlx::migrate::Migrator;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

pub const NEWER: &str = "the data was written by a newer Nightroost: upgrade this one";

pub(crate) static MIGRATOR: Migrator = sqlx::migrate!("../../migrations");

pub struct Login {
    pub role: Role,
    pub name: String,
    pub password: String,
}

impl Login {
    pub fn url(&self, owner_url: &str) -> Result<String> {
        let mut url = url::Url::parse(owner_url)?;
        let others: Vec<(String, String)> =
            url.query_pairs().into_owned().filter(|(key, _)| key != "user" && key != "password").collect();
        // As parameters, because a URL for a unix socket has no host to put them in front of.
        let _ = (url.set_password(None), url.set_username(""));
        url.query_pairs_mut()
            .clear()
            .extend_pairs(others)
            .extend_pairs([("user", &self.name), ("password", &self.password)]);
        Ok(url.into())
    }
}

/// Migrates the database as its owner, and creates or updates the logins.
pub async fn provision(owner_url: &str, logins: &[Login]) -> Result<()> {
    let mut connection = open(&crate::connect_options(owner_url)?).await?;
    schema_of(&mut connection).await?;
    MIGRATOR.run(&mut connection).await.context("cannot migrate the database")?;
    let mut transaction = connection.begin().await?;
    for login in logins {
        grant(&mut transaction, login)
            .await
            .context("cannot create a login for each role: give the owner CREATEROLE")?;
    }
    Ok(transaction.commit().await?)
}

async fn grant(connection: &mut PgConnection, Login { role, name, password }: &Login) -> Result<()> {
    let (quoted, password, exists): (String, String, bool) =
        sqlx::query_as("SELECT quote_ident($1), quote_literal($2), to_regrole(quote_ident($1)) IS NOT NULL")
            .bind(name)
            .bind(password)
            .fetch_one(&mut *connection)
            .await?;
    let verb = if exists { "ALTER" } else { "CREATE" };
    let mut statements = vec![format!("{verb} ROLE {quoted} LOGIN PASSWORD {password}")];
    statements.extend(privileges(*role).map(|privilege| format!("GRANT {privilege} TO {quoted}")));
    sqlx::raw_sql(AssertSqlSafe(statements.join(";"))).execute(&mut *connection).await?;

    sqlx::query("DELETE FROM rights WHERE login = $1").bind(name).execute(&mut *connection).await?;
    let insert = sqlx::query("INSERT INTO rights SELECT $1, unnest($2::text[])").bind(name).bind(rights(*role));
    insert.execute(connection).await?;
    Ok(())
}

fn privileges(role: Role) -> impl Iterator<Item = String> {
    let views = crate::views::TABLES.join(", ");
    let mut privileges = vec![
        "EXECUTE ON FUNCTION append".into(),
        format!(
            "SELECT ON events, head, blobs, counters, {views}, views_cursor, uptime, erased, instance, _sqlx_migrations"
        ),
        "SELECT (position, stage, redeliveries, error, parked, seen_at, doing, tool_calls) ON work".into(),
    ];
    if role != Role::Broker {
        privileges.push(format!("INSERT, UPDATE, DELETE ON {views}, views_cursor"));
    }
    privileges.extend((role == Role::Web).then(|| "UPDATE ON uptime".into()));
    let on_work = match role {
        Role::Web => Some("UPDATE (redeliveries, parked)"),
        Role::Relay => Some("SELECT (token), UPDATE (parked)"),
        Role::Broker => Some("SELECT (token), UPDATE (seen_at, doing, tool_calls)"),
        Role::Fetch | Role::Apply => Some("UPDATE (redeliveries, error)"),
        Role::Agent | Role::Verify => None,
    };
    privileges.into_iter().chain(on_work.map(|rights| format!("{rights} ON work")))
}

fn rights(role: Role) -> Vec<&'static str> {
    let others: &[&str] = match role {
        Role::Fetch => &["receipt:fetch", "draw"],
        Role::Broker => &["receipt:agent", "receipt:verify", "draw"],
        Role::Apply => &["receipt:apply", "draw"],
        _ => &[],
    };
    let kinds = KINDS.iter().filter(|kind| kind.appended_by.contains(&role)).map(|kind| kind.name);
    kinds.chain(others.iter().copied()).collect()
}

pub async fn rehearse(url: &str) -> Result<()> {
    Ok(open(&crate::connect_options(url)?).await?.close().await?)
}

pub fn latest_schema() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or(0)
}

/// `None` for an empty database. One from a later release is an error.
pub(crate) async fn schema_of(connection: &mut PgConnection) -> Result<Option<i64>> {
    let found = match sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations").fetch_one(connection).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("42P01") => None,
        found => found?,
    };
    if found > Some(latest_schema()) {
        bail!(NEWER);
    }
    Ok(found)
}

/// Migrates too, if this login is the owner.
pub async fn check_schema(options: &PgConnectOptions) -> Result<()> {
    let mut connection = open(options).await?;
    if schema_of(&mut connection).await? < Some(latest_schema()) {
        let migrated = MIGRATOR.run(&mut connection).await;
        migrated.context("the database is not set up for this release: run `roost provision` as its owner")?;
    }
    Ok(connection.close().await?)
}

pub(crate) async fn open(options: &PgConnectOptions) -> Result<PgConnection> {
    let address = format!("{}:{}", options.get_host(), options.get_port());
    PgConnection::connect_with(options).await.with_context(|| format!("cannot log in to Postgres at {address}"))
}
