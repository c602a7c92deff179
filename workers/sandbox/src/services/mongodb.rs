//! MongoDB, as a single server. It requires no authentication, but a client that sends credentials needs its user.

use roost_events::job::Service;
use roost_toolchains::quote_word;

use super::{Instance, Server};

pub struct Mongodb;

/// The arguments are the address, the port, the user, the password, and the databases to create the user in.
const CREATE_USER: &str = "import pymongo, sys
client = pymongo.MongoClient(sys.argv[1], int(sys.argv[2]))
for database in set(sys.argv[5:]):
    client[database].command('createUser', sys.argv[3], pwd=sys.argv[4], roles=[{'role': 'root', 'db': 'admin'}])";

impl Server for Mongodb {
    /// conda-forge has no MongoDB shell.
    fn list_extra_packages(&self, service: &Service) -> Vec<String> {
        service.user.iter().map(|_| "pymongo".into()).collect()
    }

    fn build_create_command(&self, instance: &Instance) -> String {
        format!("mkdir {}", instance.data_directory)
    }

    fn build_server_command(&self, Instance { bin_directory, data_directory, address, port, .. }: &Instance) -> String {
        let settings =
            "--nounixsocket --wiredTigerCacheSizeGB 0.25 --setParameter diagnosticDataCollectionEnabled=false";
        format!("{bin_directory}/mongod --dbpath {data_directory} --bind_ip {address} --port {port} {settings}")
    }

    fn get_ready_message(&self) -> &'static str {
        "aiting for connections"
    }

    fn build_configure_command(&self, Instance { bin_directory, address, port, service, .. }: &Instance) -> String {
        let Some(user) = &service.user else { return "true".into() };
        let (password, database) =
            (service.password.as_deref().unwrap_or(user), service.database.as_deref().unwrap_or("admin"));
        format!(
            "{bin_directory}/python -I -c {} {address} {port} {user} {} admin {database}",
            quote_word(CREATE_USER),
            quote_word(password)
        )
    }
}
