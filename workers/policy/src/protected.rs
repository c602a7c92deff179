//! Paths that are a founder's, whatever a policy says. Each can change what runs, or what is allowed to.
//! Names are compared in lower case, because some file systems do.

use roost_proof::paths::file_name;

/// What it is, and then its folders, its names, and how its names start and end.
type Kind = (&'static str, &'static str, &'static str, &'static str, &'static str);

const INSTRUCTIONS: Kind = (
    "an agent's instructions",
    ".claude .codex .cursor .gemini .windsurf .clinerules .continue .agents .roo .kiro .junie .amazonq",
    "agents.md agent.md agents.override.md claude.md claude.local.md gemini.md copilot-instructions.md conventions.md skill.md .cursorrules \
     .windsurfrules .clinerules .mcp.json",
    ".aider",
    ".instructions.md .mdc",
);

/// Its entry lists the files of the languages that have no toolchain. The toolchains list their own.
const MANIFEST: &str = "a manifest or lock file";

const KINDS: [Kind; 6] = [
    INSTRUCTIONS,
    ("the policy", ".roost", "codeowners roost.toml .gitattributes .gitmodules", "", ""),
    (
        "CI configuration",
        ".github .gitea .forgejo .gitlab .circleci .buildkite .woodpecker .ci .husky .githooks .teamcity .semaphore",
        ".travis.yml .drone.yml .cirrus.yml appveyor.yml .appveyor.yml bitbucket-pipelines.yml action.yml action.yaml lefthook.yml renovate.json",
        "jenkinsfile .gitlab-ci azure-pipelines cloudbuild. buildspec. .woodpecker. .pre-commit- .readthedocs.",
        "",
    ),
    (
        MANIFEST,
        "requirements .cargo .yarn",
        "deno.json deno.jsonc environment.yml mix.exs pubspec.yaml package.swift package.resolved podfile packages.config nuget.config vcpkg.json",
        "requirements constraints. conanfile.",
        ".lock .lockfile -lock.yaml .lock.json .lock.hcl .csproj .fsproj .podspec .cabal",
    ),
    (
        "build or deploy configuration",
        "k8s kubernetes helm charts terraform ansible deploy .devcontainer gradle .mvn",
        "makefile gnumakefile justfile rakefile procfile vagrantfile build.rs cmakelists.txt meson.build build.sbt build.xml build.bazel \
         gradlew mvnw configure configure.ac tox.ini noxfile.py taskfile.yml turbo.json nx.json vercel.json netlify.toml fly.toml render.yaml \
         app.yaml railway.json railway.toml firebase.json cdk.json chart.yaml kustomization.yaml skaffold.yaml pulumi.yaml .dockerignore .envrc .env",
        "dockerfile containerfile docker-compose compose.y serverless.y wrangler. tsconfig .babelrc .env. webpack.config. vite.config. rollup.config. \
         next.config. nuxt.config. babel.config. svelte.config. astro.config. esbuild.config. gulpfile. .goreleaser",
        ".dockerfile .tf .tfvars .gradle .gradle.kts .mk .cmake .bzl .nix .bicep",
    ),
    (
        "a migration",
        "migrations migration migrate alembic flyway liquibase drizzle",
        "schema.prisma schema.rb schema.sql structure.sql alembic.ini",
        "",
        "",
    ),
];

/// The lists, split once for all the paths of a change.
pub struct Protected(Vec<(&'static str, [Vec<&'static str>; 4])>);

impl Protected {
    pub fn all() -> Self {
        Self::of(&KINDS)
    }

    pub fn instructions() -> Self {
        Self::of(&[INSTRUCTIONS])
    }

    fn of(kinds: &[Kind]) -> Self {
        let split = |&(what, folders, names, starts, ends): &Kind| {
            (what, [folders, names, starts, ends].map(|list| list.split_whitespace().collect()))
        };
        Self(kinds.iter().map(split).collect())
    }

    /// What kind of file it is, if it is one of these.
    pub fn kind_of(&self, path: &str) -> Option<&'static str> {
        let path = path.to_lowercase();
        let name = file_name(&path);
        // A page about requirements or Dockerfiles is prose.
        let is_prose = roost_proof::paths::is_prose(name)
            || name.starts_with("requirements") && !(name.ends_with(".txt") || name.ends_with(".in"));
        let is_kind = |[folders, names, starts, ends]: &[Vec<&str>; 4]| {
            path.rsplit('/').skip(1).any(|folder| folders.contains(&folder))
                || names.contains(&name)
                || !is_prose && starts.iter().any(|start| name.starts_with(start))
                || ends.iter().any(|end| name.ends_with(end))
        };
        self.0
            .iter()
            .find(|(what, lists)| is_kind(lists) || (*what == MANIFEST && roost_toolchains::paths::is_manifest(&path)))
            .map(|(what, _)| *what)
    }
}
