//! The constant facts about each kind of service: its server, its names and its defaults.

use anyhow::{Context, Result, ensure};
use roost_config::environment_policy::ServiceTable;
use roost_events::job::{Service, ServiceKind};

use crate::{ToolDefinition, ToolSource, VersionRequirement, pattern};

const fn define_server(
    name: &'static str,
    packages: &'static [&'static str],
    host_directories: &'static str,
    version_command: &'static str,
    default_series: &'static str,
) -> ToolDefinition {
    let default_series = Some(default_series);
    let source =
        ToolSource::HostOrConda { packages, host_directories, version_command, series_length: 1, default_series };
    ToolDefinition::new(name, &[], source)
}

pub const SERVER_TOOLS: &[ToolDefinition] = &[
    define_server(
        "postgres",
        &["postgresql"],
        "$(ls -dr /usr/lib/postgresql/*/bin /usr/pgsql-*/bin) /usr/bin",
        r#""$1/postgres" --version"#,
        "17",
    ),
    define_server(
        "mysql",
        &["mysql-server", "mysql-client"],
        "/usr/sbin /usr/bin",
        r#""$1/mysqld" --version | grep -v MariaDB | sed 's/.*Ver //'"#,
        "8.4",
    ),
    define_server("redis", &["redis-server"], "/usr/local/bin /usr/bin", r#""$1/redis-server" --version"#, "7"),
    define_server("mongodb", &["mongodb"], "/usr/bin", r#""$1/mongod" --version"#, "8.0"),
];

pub struct ServiceFacts {
    /// The name of its server in `SERVER_TOOLS`.
    pub tool: &'static str,
    pub default_port: u16,
    /// The superuser that exists without configuration.
    pub default_user: Option<&'static str>,
    /// Substrings of the names of its images, system units and CI actions.
    pub name_parts: &'static [&'static str],
    pub url_schemes: &'static [&'static str],
    /// The oldest series that conda-forge has under the tool's package name.
    pub oldest_series: &'static str,
}

pub fn get_facts(kind: ServiceKind) -> ServiceFacts {
    let postgres = ServiceFacts {
        tool: "postgres",
        default_port: 5432,
        default_user: Some("postgres"),
        name_parts: &["postgres", "postgis", "pgvector", "timescaledb", "pg_ctl"],
        url_schemes: &["postgres", "postgresql", "postgis", "psql", "pgsql"],
        oldest_series: "10",
    };
    match kind {
        ServiceKind::Postgres => postgres,
        ServiceKind::Supabase => ServiceFacts { default_port: 54322, name_parts: &["supabase"], ..postgres },
        ServiceKind::Mysql => ServiceFacts {
            tool: "mysql",
            default_port: 3306,
            default_user: Some("root"),
            name_parts: &["mysql", "mariadb", "percona"],
            url_schemes: &["mysql", "mysql2", "mariadb", "trilogy"],
            oldest_series: "8.0",
        },
        ServiceKind::Redis => ServiceFacts {
            tool: "redis",
            default_port: 6379,
            default_user: None,
            name_parts: &["redis", "valkey"],
            url_schemes: &["redis"],
            oldest_series: "6",
        },
        ServiceKind::Mongodb => ServiceFacts {
            tool: "mongodb",
            default_port: 27017,
            default_user: None,
            name_parts: &["mongo"],
            url_schemes: &["mongodb"],
            oldest_series: "4",
        },
    }
}

pub fn get_port(service: &Service) -> u16 {
    service.port.unwrap_or(get_facts(service.kind).default_port)
}

/// Returns the kind of service that an image, a system unit or a CI action provides.
pub fn find_kind(name: &str) -> Option<ServiceKind> {
    let is_client = pattern!("express|commander|insight|exporter|admin|postgrest|client|backup").is_match(name);
    let has_name = |kind: &ServiceKind| get_facts(*kind).name_parts.iter().any(|part| name.contains(part));
    // Supabase comes before Postgres, for `supabase/postgres`.
    ServiceKind::ALL.iter().copied().rfind(has_name).filter(|_| !is_client)
}

pub fn parse_service(table: &ServiceTable) -> Result<Service> {
    let (name, version) = table.name.split_once('@').unwrap_or((&table.name, "*"));
    let canonical_name = match name.to_lowercase().as_str() {
        "postgresql" => "postgres".into(),
        "mongo" => "mongodb".into(),
        other => other.to_owned(),
    };
    let known_names = Vec::from_iter(ServiceKind::ALL.iter().map(ServiceKind::to_string));
    let kind = ServiceKind::ALL.iter().find(|kind| kind.to_string() == canonical_name);
    let kind = *kind.with_context(|| roost_config::unknown("service", name, &known_names))?;
    let ServiceTable { port, hostname, user, password, root_password, database, extensions, init_scripts, .. } =
        table.clone();
    let version = table.version.as_ref().map_or(version, |version| &version.0).into();
    let service =
        Service { kind, version, port, hostname, user, password, root_password, database, extensions, init_scripts };
    validate_service(&service)?;
    Ok(service)
}

/// Names go into `/etc/hosts`, SQL and package specifications, so each has a restricted alphabet.
pub fn validate_service(service: &Service) -> Result<()> {
    let Service { kind, version, .. } = service;
    ensure!(VersionRequirement::parse(version).is_some(), "{version:?} is not a version of the service {kind}");
    ensure!(get_port(service) >= 1024, "the port of the service {kind} must be 1024 or higher");
    let names = [&service.hostname, &service.user, &service.database].into_iter().flatten().chain(&service.extensions);
    for name in names {
        let is_valid = pattern!(r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$").is_match(name);
        ensure!(is_valid, "the name {name:?} in the service {kind} may contain only letters, digits, `_`, `.` and `-`");
    }
    for password in [&service.password, &service.root_password].into_iter().flatten() {
        ensure!(!password.contains(char::is_control), "a password of the service {kind} contains a control character");
    }
    Ok(())
}
