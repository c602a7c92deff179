//! The shell scripts that create, start and stop a package's services inside a sandbox.

mod mongodb;
mod mysql;
mod postgres;
mod redis;

use roost_events::job::{Package, Service, ServiceKind};
use roost_toolchains::quote_word;
use roost_toolchains::services::get_port;

use crate::WORK;
use crate::tools::InstalledTool;

/// `wait_until_ready PID LOG TEXT NAME` returns when the log contains the text, and ends the run if the server exits.
const WAIT_FUNCTION: &str = r#"wait_until_ready() {
    until grep -qs "$3" "$2"; do
        kill -0 "$1" 2>/dev/null || { echo "The service $4 did not start."; cat "$2"; exit 1; }
        sleep 0.01
    done
}
"#;

/// One kind of server. Each method returns shell text.
trait Server: Sync {
    /// The conda-forge packages that `service` needs beside the server.
    fn list_extra_packages(&self, _service: &Service) -> Vec<String> {
        Vec::new()
    }

    /// Creates the data directory.
    fn build_create_command(&self, instance: &Instance) -> String;

    /// Runs the server in the foreground.
    fn build_server_command(&self, instance: &Instance) -> String;

    /// Text that the server logs when it accepts connections.
    fn get_ready_message(&self) -> &'static str;

    /// The signal for a shutdown that keeps the data.
    fn get_stop_signal(&self) -> &'static str {
        "TERM"
    }

    /// Creates the users and the database in the running server.
    fn build_configure_command(&self, _instance: &Instance) -> String {
        "true".into()
    }

    /// Runs before the init scripts, in the repository's root directory.
    fn build_extensions_command(&self, _instance: &Instance) -> String {
        "true".into()
    }

    /// Runs the statements on stdin.
    fn build_client_command(&self, _instance: &Instance) -> String {
        "{ echo 'This service takes no .sql script.'; false; }".into()
    }

    /// The defaults for the server's command-line clients, and the variables that its image gives to init scripts.
    fn list_env_vars(&self, _instance: &Instance) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

fn get_server(kind: ServiceKind) -> &'static dyn Server {
    match kind {
        ServiceKind::Postgres | ServiceKind::Supabase => &postgres::Postgres,
        ServiceKind::Mysql => &mysql::Mysql,
        ServiceKind::Redis => &redis::Redis,
        ServiceKind::Mongodb => &mongodb::Mongodb,
    }
}

pub(crate) fn list_extra_packages(service: &Service) -> Vec<String> {
    get_server(service.kind).list_extra_packages(service)
}

/// A service with its location in the sandbox.
struct Instance<'a> {
    service: &'a Service,
    server: &'static dyn Server,
    index: usize,
    /// Quoted for the shell.
    bin_directory: String,
    data_directory: String,
    /// `127.0.0.1`, unless an earlier service has the same port.
    address: String,
    port: u16,
    /// Only the first of its kind has a unix socket.
    is_first_of_kind: bool,
}

pub(crate) struct ServiceScripts<'a> {
    package: &'a Package,
    instances: Vec<Instance<'a>>,
}

impl<'a> ServiceScripts<'a> {
    pub fn new(package: &'a Package, servers: &[InstalledTool]) -> Self {
        let services = &package.environment.services;
        let instances = services.iter().zip(servers).enumerate().map(|(index, (service, tool))| {
            let (earlier, port) = (&services[..index], get_port(service));
            Instance {
                service,
                server: get_server(service.kind),
                index,
                bin_directory: quote_word(&tool.bin_directory),
                data_directory: format!("/sandbox/services/{index}"),
                address: format!("127.0.0.{}", 1 + earlier.iter().filter(|other| get_port(other) == port).count()),
                port,
                is_first_of_kind: servers[..index].iter().all(|other| other.name != tool.name),
            }
        });
        Self { package, instances: instances.collect() }
    }

    fn join_lines(&self, build_line: impl Fn(&Instance) -> String) -> String {
        self.instances.iter().map(|instance| build_line(instance) + "\n").collect()
    }

    pub fn build_create_script(&self) -> String {
        self.join_lines(|instance| {
            format!("mkdir -p /sandbox/services && {} || exit", instance.server.build_create_command(instance))
        })
    }

    /// All servers start at once. They get none of the repository's variables, which could reconfigure them.
    pub fn build_start_script(&self) -> String {
        let start = self.join_lines(|instance @ Instance { index, server, .. }| {
            let command = server.build_server_command(instance);
            format!("env -i LANG=C.UTF-8 PATH=/usr/bin:/bin {command} </dev/null >/tmp/service-{index}.log 2>&1 & service_{index}=$!")
        });
        let wait = self.join_lines(|Instance { index, server, service, .. }| {
            format!(
                "wait_until_ready $service_{index} /tmp/service-{index}.log '{}' {}",
                server.get_ready_message(),
                service.kind
            )
        });
        format!("{WAIT_FUNCTION}{start}{wait}")
    }

    pub fn build_configure_script(&self) -> String {
        self.join_lines(|instance| format!("{} || exit", instance.server.build_configure_command(instance)))
    }

    pub fn build_stop_script(&self) -> String {
        self.join_lines(|Instance { index, server, .. }| format!("kill -{} $service_{index}", server.get_stop_signal()))
            + "wait\n"
    }

    /// Creates the extensions, runs the init scripts, and runs `prepare`. It is meant for a subshell.
    pub fn build_prepare_script(&self) -> String {
        let initialization = self.join_lines(|instance| {
            let scripts = instance.service.init_scripts.iter().map(|path| {
                match (path.ends_with(".sh"), quote_word(&format!("{WORK}/{path}"))) {
                    (true, path) => format!("bash {path}"),
                    (false, path) => format!(
                        "{{ {} < {path} || {{ echo The init script {path} fails.; false; }}; }}",
                        instance.server.build_client_command(instance)
                    ),
                }
            });
            let commands =
                Vec::from_iter([instance.server.build_extensions_command(instance)].into_iter().chain(scripts));
            let exports = instance
                .server
                .list_env_vars(instance)
                .into_iter()
                .map(|(name, value)| format!("export {name}={}; ", quote_word(&value)));
            format!("( {}{} ) || exit", String::from_iter(exports), commands.join(" && "))
        });
        let prepare = self.package.environment.prepare.as_deref().unwrap_or("true");
        format!(
            "{initialization}cd {} && sh -c {}",
            quote_word(&format!("./{}", self.package.path)),
            quote_word(prepare)
        )
    }

    /// `localhost` has no IPv6 address here, because the servers listen on IPv4 only.
    pub fn build_hosts_file(&self) -> String {
        let entries = self
            .instances
            .iter()
            .filter_map(|instance| Some(format!("{} {}\n", instance.address, instance.service.hostname.as_ref()?)));
        format!("127.0.0.1 localhost sandbox\n{}", String::from_iter(entries))
    }

    /// Returns the defaults for clients. The variables that only an image's init scripts get are left out.
    pub fn list_env_vars(&self) -> Vec<(String, String)> {
        let first_instances = self.instances.iter().filter(|instance| instance.is_first_of_kind);
        let env_vars = first_instances.flat_map(|instance| instance.server.list_env_vars(instance));
        env_vars
            .filter(|(name, _)| name.starts_with("PG") || name.ends_with("_PORT"))
            .map(|(name, value)| (name.into(), value))
            .collect()
    }
}
