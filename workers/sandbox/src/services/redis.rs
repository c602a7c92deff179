//! Redis.

use roost_toolchains::quote_word;

use super::{Instance, Server};

pub struct Redis;

impl Server for Redis {
    fn build_create_command(&self, instance: &Instance) -> String {
        format!("mkdir {}", instance.data_directory)
    }

    /// The default save points make it write its data when it stops.
    fn build_server_command(
        &self,
        Instance { bin_directory, data_directory, address, port, service, .. }: &Instance,
    ) -> String {
        let password = service.password.as_ref().map(|password| format!(" --requirepass {}", quote_word(password)));
        format!(
            "{bin_directory}/redis-server --dir {data_directory} --bind {address} --port {port}{}",
            password.unwrap_or_default()
        )
    }

    fn get_ready_message(&self) -> &'static str {
        "Ready to accept connections"
    }
}
