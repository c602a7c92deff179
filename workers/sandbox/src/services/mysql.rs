//! MySQL. It also stands in for MariaDB, of which conda-forge has no server.

use roost_toolchains::quote_word;

use super::{Instance, Server};

pub struct Mysql;

/// Small files are quick to copy into a run's layer. `--loose-` lets a version without the option ignore it.
const SETTINGS: &str = "--skip-log-bin --performance-schema=OFF --innodb-use-native-aio=0 --innodb-doublewrite=0 \
    --innodb-flush-log-at-trx-commit=0 --loose-innodb-redo-log-capacity=16M --loose-mysqlx=OFF \
    --loose-mysql-native-password=ON --secure-file-priv=";

fn get_root_password<'a>(instance: &Instance<'a>) -> &'a str {
    let is_root = instance.service.user.as_ref().is_none_or(|user| user == "root");
    instance
        .service
        .root_password
        .as_ref()
        .or(instance.service.password.as_ref().filter(|_| is_root))
        .map_or("", String::as_str)
}

fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn build_mysql_command(Instance { address, port, .. }: &Instance, password: &str) -> String {
    format!("MYSQL_PWD={} mysql --no-defaults -h {address} -P {port} -u root", quote_word(password))
}

impl Server for Mysql {
    fn build_create_command(&self, Instance { bin_directory, data_directory, .. }: &Instance) -> String {
        format!("{bin_directory}/mysqld --no-defaults --initialize-insecure --datadir={data_directory} {SETTINGS}")
    }

    fn build_server_command(&self, instance: &Instance) -> String {
        let Instance { bin_directory, data_directory, address, port, index, .. } = instance;
        let socket = if instance.is_first_of_kind {
            "/run/mysqld/mysqld.sock".into()
        } else {
            format!("/tmp/mysql-{index}.sock")
        };
        format!(
            "{bin_directory}/mysqld --no-defaults --datadir={data_directory} --bind-address={address} --port={port} --socket={socket} --pid-file=/tmp/mysql-{index}.pid {SETTINGS}"
        )
    }

    fn get_ready_message(&self) -> &'static str {
        "ready for connections"
    }

    /// The user may create databases, because test runners create their own.
    fn build_configure_command(&self, instance: &Instance) -> String {
        let service = instance.service;
        let mut sql = format!("ALTER USER root@localhost IDENTIFIED BY {};", quote_string(get_root_password(instance)));
        if let Some(user) = service.user.as_ref().filter(|user| *user != "root") {
            let password = quote_string(service.password.as_deref().unwrap_or_default());
            sql += &format!("CREATE USER '{user}'@'%' IDENTIFIED BY {password}; GRANT ALL ON *.* TO '{user}'@'%';");
        }
        sql.extend(service.database.iter().map(|database| format!("CREATE DATABASE `{database}`;")));
        format!("{} -e {}", build_mysql_command(instance, ""), quote_word(&sql))
    }

    fn build_client_command(&self, instance: &Instance) -> String {
        format!(
            "{} {}",
            build_mysql_command(instance, get_root_password(instance)),
            instance.service.database.as_deref().unwrap_or_default()
        )
    }

    fn list_env_vars(&self, instance: &Instance) -> Vec<(&'static str, String)> {
        vec![
            ("MYSQL_UNIX_PORT", "/run/mysqld/mysqld.sock".into()),
            ("MYSQL_TCP_PORT", instance.port.to_string()),
            ("MYSQL_ROOT_PASSWORD", get_root_password(instance).into()),
            ("MYSQL_DATABASE", instance.service.database.clone().unwrap_or_default()),
        ]
    }
}
