//! Salted blobs, and the store for those too large to commit with their event.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{Credentials, Region, RequestChecksumCalculation};
use aws_sdk_s3::operation::get_object::GetObjectError;
use bytes::Bytes;
use futures::future::BoxFuture;
use roost_events::BlobRef;
use sha2::{Digest, Sha256};

const SALT_BYTES: usize = 16;

/// Content behind its salt: the bytes that are stored and hashed.
pub struct Sealed {
    pub reference: BlobRef,
    pub bytes: Vec<u8>,
}

pub fn seal(content: &[u8]) -> Sealed {
    let bytes = [&rand::random::<[u8; SALT_BYTES]>(), content].concat();
    let reference = BlobRef { id: rand::random(), hash: Sha256::digest(&bytes).into(), size: content.len() as u64 };
    Sealed { reference, bytes }
}

pub fn unseal(reference: &BlobRef, bytes: Bytes) -> Result<Bytes> {
    ensure!(Sha256::digest(&bytes)[..] == reference.hash, "blob {} does not match its hash", hex::encode(reference.id));
    Ok(bytes.slice(SALT_BYTES..))
}

/// `write` and `object` box their futures, or every crate that uses the log would hold a copy of the S3 client.
#[derive(Clone)]
pub enum Store {
    Folder(PathBuf),
    S3 { client: aws_sdk_s3::Client, bucket: String },
}

pub struct S3Options {
    pub bucket: String,
    pub region: String,
    pub endpoint: Option<String>,
    pub access_key: String,
    pub secret_key: String,
}

impl Store {
    /// Uses only what it is given, never the SDK's chain of ambient credentials.
    pub fn s3(options: S3Options) -> Self {
        let mut config = aws_sdk_s3::Config::builder()
            .region(Region::new(options.region))
            .credentials_provider(Credentials::new(options.access_key, options.secret_key, None, None, "roost"))
            .force_path_style(options.endpoint.is_some())
            // Blobs carry their own hash, and several S3 servers refuse the SDK's checksum trailers.
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .timeout_config(TimeoutConfig::builder().operation_timeout(Duration::from_secs(600)).build());
        config.set_endpoint_url(options.endpoint);
        Self::S3 { client: aws_sdk_s3::Client::from_conf(config.build()), bucket: options.bucket }
    }

    /// Another folder next to this one, or the same bucket.
    pub fn beside(&self, name: &str) -> Self {
        match self {
            Self::Folder(folder) => Self::Folder(folder.with_file_name(name)),
            bucket => bucket.clone(),
        }
    }

    pub async fn put(&self, Sealed { reference, bytes }: Sealed) -> Result<()> {
        self.write(&hex::encode(reference.id), bytes).await
    }

    /// Returns once it is durable.
    pub fn write<'a>(&'a self, name: &'a str, bytes: Vec<u8>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match self {
                Self::Folder(folder) => {
                    let (folder, name) = (folder.clone(), name.to_owned());
                    tokio::task::spawn_blocking(move || {
                        write_durably(&folder, &name, &bytes)
                            .with_context(|| format!("cannot write to {}", folder.display()))
                    })
                    .await?
                }
                Self::S3 { client, bucket } => {
                    let put = client.put_object().bucket(bucket).key(name).body(bytes.into());
                    put.send().await.map(drop).with_context(|| format!("cannot write to the S3 bucket {bucket}"))
                }
            }
        })
    }

    /// It need not be there.
    pub async fn remove(&self, name: &str) -> Result<()> {
        match self {
            Self::Folder(folder) => match tokio::fs::remove_file(folder.join(name)).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => Ok(removed?),
            },
            Self::S3 { client, bucket } => {
                Ok(client.delete_object().bucket(bucket).key(name).send().await.map(drop)?)
            }
        }
    }

    /// Every blob. None ever changes, so two folders on one disk share its file.
    pub async fn copy_to(&self, other: &Self) -> Result<()> {
        let mut names = Vec::new();
        match self {
            Self::Folder(folder) if !folder.exists() => {}
            Self::Folder(folder) => {
                for entry in std::fs::read_dir(folder)? {
                    names.push(entry?.file_name().to_string_lossy().into_owned());
                }
            }
            Self::S3 { client, bucket } => {
                let mut pages = client.list_objects_v2().bucket(bucket).into_paginator().send();
                while let Some(page) =
                    pages.try_next().await.with_context(|| format!("cannot list the S3 bucket {bucket}"))?
                {
                    names.extend(page.contents.into_iter().flatten().filter_map(|object| object.key));
                }
            }
        }
        for name in names.iter().filter(|name| name.len() == 32 && name.bytes().all(|digit| digit.is_ascii_hexdigit()))
        {
            let is_linked = matches!((self, other), (Self::Folder(from), Self::Folder(to)) if std::fs::hard_link(from.join(name), to.join(name)).is_ok());
            if !is_linked && let Some(bytes) = self.object(name).await? {
                other.write(name, bytes.into()).await?;
            }
        }
        Ok(())
    }

    pub async fn rehearse(&self) -> Result<()> {
        let sealed = seal(b"rehearsal");
        let reference = sealed.reference;
        self.put(sealed).await?;
        unseal(&reference, self.get(&reference).await?.context("a blob was gone once written")?)?;
        self.remove(&hex::encode(reference.id)).await
    }

    pub async fn get(&self, reference: &BlobRef) -> Result<Option<Bytes>> {
        self.object(&hex::encode(reference.id)).await
    }

    pub fn object<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Bytes>>> {
        Box::pin(async move {
            match self {
                Self::Folder(folder) => match tokio::fs::read(folder.join(name)).await {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                    read => Ok(Some(read?.into())),
                },
                Self::S3 { client, bucket } => match client.get_object().bucket(bucket).key(name).send().await {
                    Err(error) if error.as_service_error().is_some_and(GetObjectError::is_no_such_key) => Ok(None),
                    got => {
                        let object = got.with_context(|| format!("cannot read from the S3 bucket {bucket}"))?;
                        Ok(Some(object.body.collect().await?.into_bytes()))
                    }
                },
            }
        })
    }
}

fn write_durably(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    std::fs::File::open(folder)?.sync_all()
}
