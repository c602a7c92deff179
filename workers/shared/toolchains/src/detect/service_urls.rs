//! Makes the services agree with the connection settings in the environment variables.

use roost_events::job::{Service, ServiceKind};
use url::Url;

use super::images::create_service;
use super::package::Runtime;
use crate::files::format_scalar;
use crate::services::{get_facts, get_port, validate_service};
use crate::{Declared, Directory, pattern};

/// Returns the service that a URL such as `postgresql+asyncpg://app@db/shop` refers to, unless its host is remote.
fn parse_service_url(text: &str) -> Option<Service> {
    let url = Url::parse(text.trim_start_matches("jdbc:")).ok()?;
    let scheme = url.scheme().split('+').next()?;
    let kind = ServiceKind::ALL.iter().find(|kind| get_facts(**kind).url_schemes.contains(&scheme))?;
    let host = url.host_str().unwrap_or("localhost");
    let is_loopback = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"].contains(&host);
    let get_part = |part: &str| {
        Some(
            url::form_urlencoded::parse(format!("={}", part.replace('+', "%2B").replace('&', "%26")).as_bytes())
                .next()?
                .1
                .into_owned(),
        )
        .filter(|part| !part.is_empty())
    };
    let service = Service {
        hostname: (!is_loopback).then(|| host.into()),
        port: url.port().filter(|port| *port != get_facts(*kind).default_port),
        user: get_part(url.username()).filter(|_| *kind != ServiceKind::Redis),
        password: url.password().and_then(get_part),
        database: get_part(url.path().trim_start_matches('/')).filter(|_| *kind != ServiceKind::Redis),
        ..Service::new(*kind, "*")
    };
    ((is_loopback || !host.contains('.')) && validate_service(&service).is_ok()).then_some(service)
}

fn has_same_server(first: &Service, second: &Service) -> bool {
    get_facts(first.kind).tool == get_facts(second.kind).tool
}

/// Adds Supabase if the repository configures it, and a service for each URL whose kind of server is missing.
pub fn add_missing_services(directory: &Directory, runtime: &mut Runtime) {
    let in_urls =
        runtime.env_vars.values().filter_map(|url| Some(Declared::new(parse_service_url(&url.value)?, &url.origin)));
    for service in Vec::from_iter(find_supabase(directory).into_iter().chain(in_urls)) {
        if !runtime.services.iter().any(|known| has_same_server(&known.value, &service.value)) {
            runtime.services.push(service);
        }
    }
}

/// Its migrations and seed are the service's `init_scripts`, as `supabase start` applies them.
pub fn find_supabase(directory: &Directory) -> Option<Declared<Service>> {
    let is_project = |candidate: &Directory| candidate.has_file("config.toml") || candidate.has_directory("migrations");
    let project = directory.list_ancestors().map(|ancestor| ancestor.get_subdirectory("supabase")).find(is_project)?;
    let settings = project.read_toml("config.toml");
    let mut service =
        create_service(ServiceKind::Supabase, &format_scalar(&settings["db"]["major_version"]).unwrap_or_default());
    service.port = settings["db"]["port"]
        .as_u64()
        .and_then(|port| port.try_into().ok())
        .filter(|port| *port != get_port(&service));
    let migrations = project.list_files().filter(|path| pattern!(r"^migrations/[^/]+\.sql$").is_match(path));
    let scripts = Vec::from_iter(migrations.chain(project.find_file(&["seed.sql"])));
    for extension in ["vector", "postgis"] {
        let creation =
            regex::Regex::new(&format!(r#"(?i-u)create extension (if not exists )?"?{extension}\b"#)).ok()?;
        let match_count = scripts.iter().filter(|path| creation.is_match(project.read_text(path))).count();
        service.extensions.extend((match_count > 0).then(|| extension.into()));
    }
    service.init_scripts = scripts.iter().map(|path| project.resolve_path(path)).collect();
    validate_service(&service).ok().map(|()| Declared::new(service, &project.path))
}

/// Fills in what a service's declaration leaves open from the URLs that refer to it. `prepare_command` may create the
/// user and the database itself.
pub fn complete_services(runtime: &mut Runtime, prepare_command: &str) {
    let creates_objects = pattern!(r"(?i)create ?(db|user|database|role)").is_match(prepare_command);
    let Runtime { services, env_vars } = runtime;
    for in_url in env_vars.values().filter_map(|url| parse_service_url(&url.value)) {
        let candidates =
            services.iter_mut().map(|service| &mut service.value).filter(|service| has_same_server(service, &in_url));
        let is_addressed = |service: &Service| match &in_url.hostname {
            Some(_) => service.hostname == in_url.hostname,
            None => get_port(service) == get_port(&in_url),
        };
        let Some(service) = candidates.min_by_key(|service| !is_addressed(service)) else { continue };
        service.port = Some(get_port(&in_url)).filter(|port| *port != get_facts(service.kind).default_port);
        service.hostname = in_url.hostname.or(service.hostname.take());
        if !creates_objects {
            service.user = service.user.take().or(in_url.user);
            service.password = service.password.take().or(in_url.password);
            service.database = service.database.take().or(in_url.database);
        }
    }
    // A client that connects by a container's name uses the container's port, and not the published one.
    for service in services.iter_mut().map(|service| &mut service.value) {
        let is_named = env_vars
            .iter()
            .any(|(name, value)| name.contains("HOST") && Some(&value.value) == service.hostname.as_ref());
        let is_port_named = env_vars.values().any(|value| value.value.contains(&get_port(service).to_string()));
        if is_named && !is_port_named {
            service.port = None;
        }
    }
}
