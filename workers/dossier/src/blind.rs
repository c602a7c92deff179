//! A crash with none of its event's text: only what the repository itself confirms.

use anyhow::Result;
use roost_events::signal::{Exception, Frame, Signal};
use roost_proof::{paths, smells};

use crate::Codebase;

const MAX_FRAMES: usize = 12;
const BUILT_IN: &str = "ArithmeticError AssertionError AttributeError EOFError Error EvalError Exception FileExistsError FileNotFoundError \
    ImportError IndexError JSONDecodeError KeyError LookupError ModuleNotFoundError NameError NotImplementedError OSError OverflowError \
    PermissionError RangeError RecursionError ReferenceError RuntimeError StopIteration SyntaxError TimeoutError TypeError URIError \
    UnboundLocalError UnicodeDecodeError UnicodeEncodeError ValueError ZeroDivisionError ArgumentError NoMethodError panic \
    ArithmeticException ArrayIndexOutOfBoundsException ClassCastException IllegalArgumentException IllegalStateException \
    IndexOutOfBoundsException NullPointerException NumberFormatException NullReferenceException InvalidOperationException";

impl Codebase {
    /// Every word of the result is ours, the repository's, or a language's. `None` if no frame is the repository's.
    pub async fn without_outside_text(&self, signal: &Signal) -> Result<Option<Signal>> {
        let claimed = signal.exceptions.last().and_then(|error| error.class.rsplit('.').next()).unwrap_or_default();
        let (mut frames, mut is_known) = (Vec::new(), BUILT_IN.split_whitespace().any(|class| class == claimed));
        for (frame, path) in
            signal.own_frames().take(100).filter_map(|frame| Some((frame, self.resolve(frame)?))).take(MAX_FRAMES)
        {
            let text = self.text(path).await?;
            let words = smells::words(&text);
            let function = frame
                .function
                .as_deref()
                .and_then(|function| function.rsplit('.').next())
                .filter(|function| words.contains(function));
            let code = frame.line.and_then(|line| text.lines().nth((line as usize).checked_sub(1)?));
            is_known |= words.contains(claimed);
            let (function, line, code) =
                (function.map(String::from), frame.line.filter(|_| code.is_some()), code.map(String::from));
            frames.insert(0, Frame { file: path.into(), function, line, code, in_app: Some(true), ..Frame::default() });
        }
        let Some(site) = frames.iter().rfind(|frame| paths::is_code(&frame.file) && !paths::is_test(&frame.file))
        else {
            return Ok(None);
        };
        let class = if is_known { claimed } else { "An error" }.to_owned();
        Ok(Some(Signal {
            title: format!("{class} in {}", site.file),
            body: "This happened in production. Its message is withheld: work out from the code which input raises it."
                .into(),
            exceptions: vec![Exception { class, message: String::new(), frames }],
            ..Signal::default()
        }))
    }
}
