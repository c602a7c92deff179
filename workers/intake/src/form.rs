//! A posted form, URL-encoded or multipart.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::Delivery;

const MAX_FIELDS: usize = 1000;

#[derive(Default)]
pub struct Form {
    fields: Vec<(String, Bytes)>,
    /// With their names.
    pub files: Vec<(String, Bytes)>,
}

impl Form {
    pub fn of(delivery: &Delivery) -> Result<Self> {
        let mut form = Self::default();
        match multer::parse_boundary(delivery.label.header("content-type")) {
            // The body is in memory, so this never waits.
            Ok(boundary) => futures::executor::block_on(form.read_parts(delivery.body.clone(), boundary))
                .context("the body is no multipart form")?,
            Err(_) => {
                let pairs = form_urlencoded::parse(delivery.body.trim_ascii()).take(MAX_FIELDS + 1);
                form.fields.extend(pairs.map(|(name, value)| (name.into(), value.into_owned().into())));
            }
        }
        ensure!(form.size() <= MAX_FIELDS, "the form has more than {MAX_FIELDS} fields");
        Ok(form)
    }

    async fn read_parts(&mut self, body: Bytes, boundary: String) -> Result<()> {
        let mut parts = multer::Multipart::new(futures::stream::iter([std::io::Result::Ok(body)]), boundary);
        while self.size() <= MAX_FIELDS
            && let Some(part) = parts.next_field().await?
        {
            let (list, name) = match part.file_name() {
                Some(name) => (&mut self.files, name),
                None => (&mut self.fields, part.name().unwrap_or_default()),
            };
            list.push((name.into(), part.bytes().await?));
        }
        // A browser sends a file field that was left empty.
        self.files.retain(|(name, content)| !name.is_empty() || !content.is_empty());
        Ok(())
    }

    fn size(&self) -> usize {
        self.fields.len() + self.files.len()
    }

    pub fn bytes(&self, name: &str) -> Option<&Bytes> {
        self.fields.iter().chain(&self.files).find(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> String {
        self.bytes(name).map(|value| String::from_utf8_lossy(value).into()).unwrap_or_default()
    }

    pub fn to_json(&self) -> serde_json::Value {
        self.fields.iter().map(|(name, value)| (name.clone(), String::from_utf8_lossy(value))).collect()
    }
}
