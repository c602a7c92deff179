//! `roost provision`: for roles that an operator starts, the logins and users that `roost up` gives its own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use roost_config::secrets;
use roost_events::Role;
use roost_host::write_private;
use roost_supervisor::{DataFolder, nats_password, nats_url};

use crate::Common;
use crate::print::show;

#[derive(Args)]
pub struct Provision {
    /// Write ROLE.env for each role, and nats-users.conf. ROOST_NATS_URL names the servers
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Provision {
    /// Passwords derive from the data folder's secret, so running it again after an upgrade changes none.
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let owner_url =
            secrets::required(secrets::DATABASE_URL).context("provisioning needs the URL of the database's owner")?;
        let data =
            DataFolder::lock(&common.data()?)?.ok().context("the data folder is in use: stop its instance first")?;
        let logins = roost_supervisor::logins(&data);
        roost_log::provision(&owner_url, &logins).await?;

        let urls = logins.iter().map(|login| Ok((login.role.to_string(), login.url(&owner_url)?)));
        let urls: BTreeMap<_, _> = urls.collect::<Result<_>>()?;
        let authorization = roost_bus::authorization(|role| nats_password(&data, role));
        if let Some(folder) = self.out {
            let servers = secrets::required(secrets::NATS_URL).context("--out needs the NATS servers' addresses")?;
            roost_host::private_folder(&folder)?;
            for &role in Role::ALL {
                let variables = [
                    (secrets::DATABASE_URL, urls.get(&role.to_string()).cloned()),
                    (secrets::NATS_URL, role.uses_bus().then(|| nats_url(&data, &servers, role))),
                    (secrets::TOKEN, (role == Role::Web).then(|| data.owners_token())),
                ];
                let lines: String = variables
                    .iter()
                    .filter_map(|(name, value)| Some(format!("{name}={}\n", value.as_ref()?)))
                    .collect();
                write_private(&folder.join(format!("{role}.env")), &lines)?;
            }
            write_private(&folder.join("nats-users.conf"), &authorization)?;
            let written = serde_json::json!({ "folder": folder });
            show(common.json, &written, |_| {
                format!("Wrote each role's variables, and nats-users.conf, to {}.", folder.display())
            })?;
            return Ok(ExitCode::SUCCESS);
        }
        let provisioned = serde_json::json!({ "database_urls": urls, "nats_authorization": authorization });
        show(common.json, &provisioned, |_| {
            let lines: String =
                urls.iter().map(|(role, url)| format!("{role}: ROOST_DATABASE_URL=\"{url}\"\n")).collect();
            format!(
                "Give each role its own login:\n{lines}\nPut this in the NATS server's configuration:\n{authorization}"
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
