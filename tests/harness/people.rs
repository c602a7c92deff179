//! People with accounts, and their tokens.

use serde_json::{Value, json};

use super::World;

impl World {
    pub fn owners_token(&self) -> String {
        std::fs::read_to_string(self.path("data/token")).unwrap()
    }

    /// A GET if the body is null. Returns the status too.
    pub async fn call(&self, token: &str, path: &str, body: Value) -> (u16, Value) {
        let url = format!("{}/api/{path}", self.url);
        let request = if body.is_null() { self.http.get(url) } else { self.http.post(url).json(&body) };
        let response = request.bearer_auth(token).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    pub async fn done(&self, token: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(token, path, body).await;
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }

    /// Opens a link as a browser does. Returns the answer's `Set-Cookie`.
    pub async fn use_link(&self, link: &str) -> Option<String> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        let url = format!("{}{}", self.url, &link[link.find("/sign-in/").unwrap()..]);
        let response = http.build().unwrap().get(url).header("Sec-Fetch-Site", "none").send().await.unwrap();
        response.headers().get("set-cookie").map(|cookie| cookie.to_str().unwrap().into())
    }

    /// Signs in as someone who has an account, and makes a token there.
    pub async fn token_of(&self, name: &str) -> String {
        let link = self.done(&self.owners_token(), "links", json!({ "person": name })).await;
        let cookie = self.use_link(link["link"].as_str().unwrap()).await.unwrap();
        let request = self.http.post(format!("{}/api/tokens", self.url)).json(&json!({ "label": "laptop" }));
        let request =
            request.header("Cookie", cookie.split(';').next().unwrap()).header("Sec-Fetch-Site", "same-origin");
        super::accepted(request).await["token"].as_str().unwrap().into()
    }

    pub async fn agent_of(&self, token: &str, grants: Value) -> String {
        self.done(token, "tokens", json!({ "label": "agent", "grants": grants })).await["token"]
            .as_str()
            .unwrap()
            .into()
    }
}
