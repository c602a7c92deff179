//! The pages for someone who is not signed in.

use maud::{Html, html};

use crate::frame::{brand, document};

fn door(body: Html) -> Html {
    document("Sign in", html! { main.door { (brand()) h1 { "Sign in" } (body) } })
}

/// `provider` is the address that starts a sign-in with OpenID Connect.
pub fn page(trouble: Option<&str>, provider: Option<&str>) -> Html {
    door(html! {
        @if let Some(trouble) = trouble { p.banner role="alert" { (crate::parts::sentence(trouble)) } }
        @if let Some(provider) = provider { a.button.primary href=(provider) { "Continue with your organization's account" } }
        p.dim { "Ask a founder for a sign-in link, or run " code { "roost open" } " on the machine that Nightroost runs on." }
    })
}

/// A link works once, so a mail scanner or a preview must not use it up.
pub fn confirmation() -> Html {
    door(
        html! { p.dim { "This link works once." } form method="post" { button.primary autofocus { "Continue to the console" } } },
    )
}
