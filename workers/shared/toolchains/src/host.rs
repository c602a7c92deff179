//! The host's environment variables that tell a sandbox where toolchains, mirrors and proxies are.

use crate::list_definitions;

/// The URL below which a mirror has the `conda-forge` channel.
pub const CONDA_MIRROR: &str = "CONDA_CHANNEL_ALIAS";

/// Each names a file of certificate authorities.
pub const TRUST_STORES: &[&str] =
    &["SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE"];

/// The route to outside services, on a network that needs one.
pub const PROXIES: &[&str] = &["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];

/// Set-up gets these, and may reach the hosts in them.
pub fn list_mirror_env_vars() -> impl Iterator<Item = &'static str> {
    list_definitions().flat_map(|definition| definition.mirror_env_vars).copied().chain([CONDA_MIRROR])
}

/// Returns all names that a process needs in order to start sandboxes, except `PROXIES`.
pub fn list_sandbox_env_vars() -> Vec<&'static str> {
    let directories = list_definitions().flat_map(|definition| definition.host_directories);
    let locations = directories.filter_map(|directory| directory.env_var);
    locations.chain(list_mirror_env_vars()).chain(TRUST_STORES.iter().copied()).collect()
}
