//! What real installations need beyond a registry: submodules, git tags, git dependencies and a corporate proxy.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::harness::*;

const IMPORT_TEST: (&str, &str) = (
    "test_import.py",
    "import unittest\nclass Import(unittest.TestCase):\n    def test_rate(self):\n        from rates import RATE\n",
);

/// Serves the repositories below `root` with git's own smart HTTP backend. Returns the address.
async fn serve_git(root: std::path::PathBuf) -> String {
    let run_backend = async move |method: axum::http::Method, uri: axum::http::Uri, body: axum::body::Bytes| {
        let mut backend = Command::new("git");
        backend
            .args(["-c", "safe.directory=*", "http-backend"])
            .env("GIT_PROJECT_ROOT", &root)
            .env("GIT_HTTP_EXPORT_ALL", "1");
        backend
            .env("REQUEST_METHOD", method.as_str())
            .env("PATH_INFO", uri.path())
            .env("QUERY_STRING", uri.query().unwrap_or_default());
        backend.env("CONTENT_TYPE", "application/x-git-upload-pack-request");
        let mut child =
            backend.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&body).await.unwrap();
        let output = child.wait_with_output().await.unwrap().stdout;
        let body_index = output.array_windows().position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
        let kind = if method == "GET" { "advertisement" } else { "result" };
        ([("content-type", format!("application/x-git-upload-pack-{kind}"))], output[body_index..].to_vec())
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(run_backend)).await });
    address
}

/// The git client blocks its thread while the server answers.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_submodule_comes_from_the_checkout_or_else_from_an_allowed_host() {
    let world = World::of(&[IMPORT_TEST, (".roost/policy.toml", "test = 'python3 -m unittest'")]).await;
    Repository::with(&world.path("served/rates"), &[("__init__.py", "RATE = 5")]);
    let address = serve_git(world.path("served")).await;
    world.repository.git(&["submodule", "add", "--quiet", &format!("http://{address}/rates"), "rates"]);
    world.repository.commit(&[]);
    assert_eq!(world.check_project().await["passed"], 1);

    world.repository.commit(&[("README.md", "")]);
    std::fs::remove_dir_all(world.path("project/.git/modules")).unwrap();
    world.configure(&format!("[sandbox]\nregistries = ['{address}']"));
    let check = world.check_project().await;
    assert_eq!(check["passed"], 1, "{check}");
}

#[tokio::test]
async fn a_package_gets_its_version_from_the_nearest_tag() {
    let manifest = "[build-system]\nrequires = ['hatchling', 'hatch-vcs']\nbuild-backend = 'hatchling.build'\n[project]\nname = 'shop'\ndynamic = ['version']\n[tool.hatch.version]\nsource = 'vcs'";
    let test = "import importlib.metadata, os\ndef test_version():\n    assert importlib.metadata.version('shop') == '2.5.0' and not os.path.exists('.git')";
    let world =
        World::of(&[("pyproject.toml", manifest), ("shop/__init__.py", ""), ("tests/test_version.py", test)]).await;
    world.repository.git(&["tag", "v2.5.0"]);
    world.repository.commit(&[("README.md", "")]);
    let check = world.check_project().await;
    assert_eq!(check["passed"], 1, "{check}");
}

#[tokio::test]
async fn a_git_dependency_is_fetched_through_the_corporate_proxy_whose_password_stays_outside() {
    let mut world = World::of(&[]).await;
    Repository::with(
        &world.path("served/rates"),
        &[("package.json", r#"{"name": "rates", "version": "1.0.0"}"#), ("index.js", "exports.rate = 5;")],
    );
    let git_address = serve_git(world.path("served")).await;
    let (proxy, requests) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<String>>::default());
    world.set("HTTP_PROXY", format!("http://team:made-up@{}", proxy.local_addr().unwrap()));
    let recorded = requests.clone();
    // Only this proxy knows the host `git.shop.test`.
    tokio::spawn(async move {
        while let Ok((mut client, _)) = proxy.accept().await {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(client.read_u8().await.unwrap());
            }
            recorded.lock().unwrap().push_str(str::from_utf8(&head).unwrap());
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(&git_address).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    let manifest = r#"{"dependencies": {"rates": "git+http://git.shop.test/rates"}, "scripts": {"postinstall": "env > env.txt", "test": "node --test"}}"#;
    let test = "require('node:test')('rate', () => { require('rates'); require('assert').doesNotMatch(require('fs').readFileSync('env.txt', 'utf8'), /made-up/); });";
    world.repository.commit(&[
        ("package.json", manifest),
        (".npmrc", "allow-git=all\naudit=false"),
        ("a.test.js", test),
    ]);

    assert_has(
        &world.check_project().await["detail"],
        r#"add `registries = [\"git.shop.test:80\"]` under `[sandbox]`"#,
    );
    assert_eq!(*requests.lock().unwrap(), "");
    world.configure("[sandbox]\nregistries = ['git.shop.test:80']");
    let check = world.check_project().await;
    assert_eq!(check["passed"], 1, "{check}");
    assert_has(
        requests.lock().unwrap(),
        "CONNECT git.shop.test:80 HTTP/1.1\r\nHost: git.shop.test:80\r\nProxy-Authorization: Basic dGVhbTptYWRlLXVw",
    );
}
