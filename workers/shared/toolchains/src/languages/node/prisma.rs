//! Prisma's commands. Its engines come from a download host that many networks and mirrors do not provide. The client
//! can be generated without them, and Postgres migrations are plain SQL, so each command has a form for that case.

use crate::shell::quote_word;
use crate::{Declared, Directory};

const WITHOUT_ENGINES: &str = "PRISMA_SCHEMA_ENGINE_BINARY=/bin/true PRISMA_QUERY_ENGINE_LIBRARY=/bin/true";

fn find_schema(directory: &Directory) -> Option<&'static str> {
    let schema = directory.find_file(&["prisma/schema.prisma", "schema.prisma", "prisma/schema/schema.prisma"]);
    schema.filter(|_| directory.read_text("package.json").contains("\"prisma\""))
}

pub fn detect_generate_command(directory: &Directory) -> Option<String> {
    find_schema(directory).map(|_| add_generate_fallback("npx prisma generate"))
}

pub fn detect_migrate_command(directory: &Directory) -> Option<Declared> {
    let schema = find_schema(directory)?;
    let command = match directory.has_directory("prisma/migrations") {
        true => add_migrate_fallback(directory, "npx prisma migrate deploy"),
        false => "npx prisma db push".into(),
    };
    Some(directory.declare_value(command, schema))
}

pub fn add_generate_fallback(command: &str) -> String {
    format!("({command} || {WITHOUT_ENGINES} {command})")
}

pub fn add_migrate_fallback(directory: &Directory, command: &str) -> String {
    let is_postgres = find_schema(directory).is_some_and(|schema| directory.read_text(schema).contains("\"postgres"));
    if !is_postgres || !directory.has_directory("prisma/migrations") {
        return command.into();
    }
    let has_engine = "ls node_modules/@prisma/engines/schema-engine* node_modules/.pnpm/@prisma+engines*/node_modules/@prisma/engines/schema-engine* 2>/dev/null | grep -q .";
    let apply_sql =
        format!("printf {} prisma/migrations/*/migration.sql | psql -q -v ON_ERROR_STOP=1", quote_word(r"\\i %s\n"));
    format!("if {has_engine}; then {command}; else {apply_sql}; fi")
}
