//! Postgres, also with the objects of a Supabase project. It trusts every connection, so any password is accepted.

use std::collections::BTreeSet;

use roost_events::job::{Service, ServiceKind};
use roost_toolchains::quote_word;

use super::{Instance, Server};

pub struct Postgres;

fn get_user<'a>(instance: &Instance<'a>) -> &'a str {
    instance.service.user.as_deref().unwrap_or("postgres")
}

fn get_database<'a>(instance: &Instance<'a>) -> &'a str {
    instance.service.database.as_deref().unwrap_or("postgres")
}

fn build_psql_command(Instance { bin_directory, address, port, .. }: &Instance, user: &str, database: &str) -> String {
    format!("{bin_directory}/psql -Xq -v ON_ERROR_STOP=1 -h {address} -p {port} -U {user} -d {database}")
}

impl Server for Postgres {
    fn list_extra_packages(&self, service: &Service) -> Vec<String> {
        let packages = [("vector", "pgvector"), ("pgvector", "pgvector"), ("postgis", "postgis")];
        let required = packages.iter().filter(|(extension, _)| service.extensions.iter().any(|name| name == extension));
        required.map(|(_, package)| (*package).into()).collect()
    }

    /// A run copies each file that it writes, so WAL segments are as small as the version allows.
    fn build_create_command(&self, Instance { bin_directory, data_directory, .. }: &Instance) -> String {
        let segment_size = format!("$({bin_directory}/initdb --help | grep -q wal-segsize && echo --wal-segsize=1)");
        format!(
            "{bin_directory}/initdb -D {data_directory} -U postgres -A trust -E UTF8 --locale=C.UTF-8 -N {segment_size} >/dev/null"
        )
    }

    fn build_server_command(&self, instance: &Instance) -> String {
        let Instance { bin_directory, data_directory, address, port, .. } = instance;
        let socket_directories = if instance.is_first_of_kind { "/run/postgresql,/tmp" } else { "''" };
        let settings = "-c fsync=off -c synchronous_commit=off -c full_page_writes=off -c shared_buffers=32MB -c max_connections=200";
        format!(
            "{bin_directory}/postgres -D {data_directory} -h {address} -p {port} -k {socket_directories} {settings}"
        )
    }

    fn get_ready_message(&self) -> &'static str {
        "ready to accept connections"
    }

    fn get_stop_signal(&self) -> &'static str {
        "INT"
    }

    /// Drivers that are given no user send the name of the sandbox's user.
    fn build_configure_command(&self, instance: &Instance) -> String {
        let (user, database) = (get_user(instance), get_database(instance));
        let roles = BTreeSet::from([user, "sandbox"]).into_iter().filter(|role| *role != "postgres");
        let mut sql = String::from_iter(roles.map(|role| format!("CREATE ROLE \"{role}\" SUPERUSER LOGIN;\n")));
        if database != "postgres" {
            sql += &format!("CREATE DATABASE \"{database}\" OWNER \"{user}\";\n\\connect \"{database}\"\n");
        }
        if instance.service.kind == ServiceKind::Supabase {
            sql += include_str!("supabase.sql");
        }
        format!("printf %s {} | {}", quote_word(&sql), build_psql_command(instance, "postgres", "postgres"))
    }

    /// A plain `CREATE EXTENSION` in the repository would fail if the extension existed already.
    fn build_extensions_command(&self, instance: &Instance) -> String {
        let schema = if instance.service.kind == ServiceKind::Supabase { " SCHEMA extensions" } else { "" };
        let commands = instance.service.extensions.iter().map(|name| {
            let name = if name == "pgvector" { "vector" } else { name };
            let search = format!(r#"grep -rqiIE --exclude-dir=node_modules --exclude-dir=.venv --exclude-dir=vendor 'create extension +\\?"?{name}' ."#);
            format!(r#"{{ {search} || {} -c 'CREATE EXTENSION IF NOT EXISTS "{name}"{schema} CASCADE'; }}"#, self.build_client_command(instance))
        });
        Vec::from_iter(commands.chain(["true".into()])).join(" && ")
    }

    fn build_client_command(&self, instance: &Instance) -> String {
        build_psql_command(instance, get_user(instance), get_database(instance))
    }

    fn list_env_vars(&self, instance: &Instance) -> Vec<(&'static str, String)> {
        let (user, database) = (get_user(instance), get_database(instance));
        let values = [
            ("PGHOST", instance.address.as_str()),
            ("PGUSER", user),
            ("PGDATABASE", database),
            ("POSTGRES_USER", user),
            ("POSTGRES_DB", database),
        ];
        values
            .into_iter()
            .map(|(name, value)| (name, value.into()))
            .chain([("PGPORT", instance.port.to_string())])
            .collect()
    }
}
