//! A person's question about a project's code. It is named by the position at which it was asked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BlobRef, Position};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionAsked {
    pub project: String,
    pub text: BlobRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionAnswered {
    pub question: Position,
    /// An [`Analysis`].
    pub analysis: BlobRef,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Analysis {
    /// Absent if there is no answer, and the text says why.
    pub commit: Option<String>,
    pub text: String,
    pub citations: Vec<Citation>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    /// As `path:line` or `path:first-last`.
    pub place: String,
    /// From the commit itself. Absent if it has no such file or line.
    pub lines: Option<String>,
}
