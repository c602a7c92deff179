//! One implementation of [`Toolchain`](crate::Toolchain) for each language.

pub mod go;
pub mod jvm;
pub mod node;
pub mod php;
pub mod python;
pub mod ruby;
pub mod rust;

use crate::{Directory, paths};

fn has_test_files(directory: &Directory, extension: &str) -> bool {
    directory.list_files().any(|path| path.ends_with(extension) && paths::is_test(path))
}
