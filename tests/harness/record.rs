//! The record, as an auditor and as the database's superuser see it.

use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Ran, World};

impl World {
    pub fn owners_database(&self) -> String {
        let private = || roost_supervisor::private_database(&self.path("data")).unwrap();
        self.variables.get("ROOST_DATABASE_URL").cloned().unwrap_or_else(private)
    }

    /// With the trigger that refuses changes to the log switched off.
    pub async fn as_superuser(&self, statements: &str) {
        let mut database = PgConnection::connect(&self.owners_database()).await.unwrap();
        let statements = format!("SET session_replication_role = replica; {statements}");
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut database).await.unwrap();
    }

    pub async fn audit_key(&self) -> String {
        self.roost(&["audit", "key"]).await.stdout.trim().into()
    }

    /// To a folder of that name, which is replaced.
    pub async fn export(&self, name: &str, options: &[&str]) -> Ran {
        let _ = std::fs::remove_dir_all(self.path(name));
        self.roost(&[&["audit", "export", "--out", name], options].concat()).await
    }

    /// With no way to the instance.
    pub async fn verify(&self, name: &str, key: &str, options: &[&str]) -> Value {
        let mut command = self.command(&[&["audit", "verify", name, "--json", "--key", key], options].concat());
        let ran = Ran::from(command.env_clear()).await;
        assert_eq!(ran.code, i32::from(ran.value()["verified"] != true));
        ran.value()
    }

    pub async fn assert_verifies(&self) -> Value {
        let exported = self.export("whole", &[]).await;
        assert_eq!(exported.code, 0, "{}", exported.stderr);
        let verified = self.verify("whole", &self.audit_key().await, &[]).await;
        assert_eq!(verified["verified"], true, "{verified}");
        verified
    }
}
