//! One conversation over a route of models.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use roost_config::Api;
use roost_events::job::{Failure, Halt, Model, Outcome, Pause, Prompt};
use serde_json::Value;

use crate::provider::{HIDDEN_PROMPT_TOKENS, Outgoing, Unanswered};
use crate::turns::{Ending, Reply, Request, Turn};
use crate::{Meter, Providers, Tool, ToolCall, ToolResult, anthropic, openai};

/// Once a conversation has been paid for, a rate limit this short is waited out rather than starting over later.
const WORTH_WAITING_SECONDS: u32 = 60;

pub struct Conversation<'a> {
    providers: &'a Providers,
    meter: &'a Meter,
    /// What is left of it: a model that was given up on is not tried again.
    route: &'a [Model],
    prompt: &'a Prompt,
    tools: &'a [Tool],
    turns: Vec<Turn>,
    /// The last request's size in bytes, and in tokens with its answer.
    measured: Option<(u64, u64)>,
}

impl<'a> Conversation<'a> {
    pub fn new(
        providers: &'a Providers,
        meter: &'a Meter,
        route: &'a [Model],
        prompt: &'a Prompt,
        tools: &'a [Tool],
    ) -> Self {
        meter.note("system", &prompt.system);
        meter.note("dossier", &prompt.dossier);
        Self { providers, meter, route, prompt, tools, turns: Vec::new(), measured: None }
    }

    pub fn say(&mut self, text: &str) {
        self.meter.note("user", text);
        self.turns.push(Turn::User(text.into()));
    }

    pub fn give(&mut self, results: Vec<ToolResult>) {
        for ToolResult { output: Ok(text) | Err(text), .. } in &results {
            self.meter.note("tool", text);
        }
        self.turns.push(Turn::Results(results));
    }

    /// The tools that the model wants called. None means that it has finished.
    pub async fn tool_calls(&mut self) -> Result<(Vec<ToolCall>, String), Halt> {
        let reply = self.reply(None).await?;
        if reply.ending == Ending::CutOff {
            return Err(Halt::failed(Failure::InvalidAnswer, "The answer was cut off at the output limit."));
        }
        Ok((reply.calls, reply.text))
    }

    /// The next answer, or why it cannot be used.
    pub async fn text(&mut self) -> Result<Result<String, String>, Halt> {
        Ok(self.reply(None).await?.whole_text())
    }

    /// The next answer, or why it does not fit `schema`.
    pub async fn json(&mut self, schema: &Value) -> Result<Result<Value, String>, Halt> {
        let validator = jsonschema::validator_for(schema)
            .map_err(|error| Halt::failed(Failure::InvalidAnswer, error.to_string()))?;
        let text = match self.reply(Some(schema)).await?.whole_text() {
            Ok(text) => text,
            Err(problem) => return Ok(Err(problem)),
        };
        // A server that ignores the schema lets the model put a code fence or a greeting around its answer.
        let from_brace = &text[text.find('{').unwrap_or(0)..];
        let mut answer = match serde_json::Deserializer::from_str(from_brace).into_iter::<Value>().next() {
            Some(Ok(answer)) => answer,
            _ => return Ok(Err("it is not one JSON object".into())),
        };
        if let (Some(shared), Some(fields)) = (&self.prompt.schema, answer.as_object_mut()) {
            fields.retain(|name, _| shared["properties"][name].is_null() || !schema["properties"][name].is_null());
        }
        let problems: Vec<_> =
            validator.iter_errors(&answer).take(5).map(|error| format!("{} {error}", error.instance_path())).collect();
        Ok(if problems.is_empty() { Ok(answer) } else { Err(problems.join("; ")) })
    }

    async fn reply(&mut self, schema: Option<&Value>) -> Result<Reply, Halt> {
        let mut pause = None;
        loop {
            let (model, others) =
                self.route.split_first().ok_or_else(|| Halt::failed(Failure::ModelRefused, "The job has no model."))?;
            let unanswered = match self.ask_patiently(model, schema, others.is_empty()).await {
                Ok((reply, measured)) => {
                    let calls: String =
                        reply.calls.iter().map(|call| format!("\n{}({})", call.name, call.arguments)).collect();
                    self.meter.note(&model.name, &(reply.text.clone() + &calls));
                    self.measured = measured;
                    self.turns.push(Turn::Assistant(reply.clone()));
                    return Ok(reply);
                }
                Err(unanswered) => unanswered,
            };
            let Some(next) = others.first() else {
                // If any model on the route may come back, the job waits for it.
                return Err(pause.unwrap_or(unanswered.halt));
            };
            self.meter.announce_fallback(model, next, unanswered.status);
            pause = pause.or(Some(unanswered.halt).filter(|halt| matches!(halt.outcome, Outcome::Paused(_))));
            (self.route, self.measured) = (others, None);
        }
    }

    async fn ask_patiently(
        &self,
        model: &Model,
        schema: Option<&Value>,
        is_last: bool,
    ) -> Result<Answered, Unanswered> {
        let would_lose_work = is_last && self.turns.len() > 1;
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_jitter();
        let asking = (|| self.ask(model, schema))
            .retry(backoff.with_max_times(if would_lose_work { 5 } else { 1 }))
            .adjust(|unanswered, delay| match unanswered.halt.outcome {
                Outcome::Paused(Pause::ModelUnavailable) => delay,
                Outcome::Paused(Pause::RateLimited { seconds: Some(seconds @ ..=WORTH_WAITING_SECONDS) })
                    if would_lose_work =>
                {
                    delay.map(|_| Duration::from_secs(seconds.into()))
                }
                _ => None,
            });
        // The last model has all of the attempt's time.
        if is_last {
            return asking.await;
        }
        let stalled = |_| Halt::paused(Pause::ModelUnavailable, format!("{} took too long to answer.", model.name));
        tokio::time::timeout(self.providers.of(model)?.patience, asking).await.map_err(stalled)?
    }

    async fn ask(&self, model: &Model, schema: Option<&Value>) -> Result<Answered, Unanswered> {
        let provider = self.providers.of(model)?;
        // Other servers hold an answer to its schema without putting that in the prompt.
        let shared = self.prompt.schema.as_ref().filter(|_| matches!(provider.api, Api::Anthropic | Api::OpenAi));
        let schema = schema.map(|own| shared.unwrap_or(own));
        let request = Request { model, prompt: self.prompt, turns: &self.turns, tools: self.tools, schema };
        let body = if provider.api == Api::Anthropic {
            anthropic::body(&request)
        } else {
            openai::body(&request, provider.api)
        };

        // No token is shorter than a byte, and few texts average under four bytes a token.
        let bytes = body.to_string().len() as u64;
        let (known_bytes, known_tokens) = self.measured.unwrap_or_default();
        let new_bytes = bytes.saturating_sub(known_bytes);
        if known_tokens + new_bytes / 4 + model.output_tokens > model.context_tokens {
            let detail = format!("The conversation does not fit in {} tokens of {}.", model.context_tokens, model.name);
            return Err(Halt::failed(Failure::ContextFull, detail).into());
        }
        let outgoing = Outgoing {
            model,
            path: provider.chat_path(),
            body,
            headers: Default::default(),
            prompt_tokens_at_most: known_tokens + new_bytes + HIDDEN_PROMPT_TOKENS,
            wanted_output: model.output_tokens,
        };

        let (response, reservation) = provider.send(self.meter, outgoing).await?;
        let was_lowered = reservation.output_tokens < model.output_tokens;
        let answer: Value = response.json().await.map_err(|error| provider.unreachable(error))?;
        let tokens = provider.tokens(&answer["usage"]);
        reservation.settle(answer["model"].as_str(), tokens);

        let reply = if provider.api == Api::Anthropic {
            anthropic::reply(&answer, &model.provider)
        } else {
            openai::reply(&answer)
        };
        let failed = |failure, detail: &str| Err(Halt::failed(failure, detail).into());
        match reply {
            None => failed(
                Failure::InvalidAnswer,
                "The server's answer holds no message: check the model's `url` and `api`.",
            ),
            Some(reply) if reply.ending == Ending::Refused => {
                failed(Failure::ModelRefused, "The model declined to answer.")
            }
            Some(reply) if reply.ending == Ending::CutOff && was_lowered => {
                failed(Failure::SpendCap, "The allowance ran out in the middle of an answer.")
            }
            Some(reply) => Ok((reply, tokens.map(|tokens| (bytes, tokens.prompt().saturating_add(tokens.output))))),
        }
    }
}

type Answered = (Reply, Option<(u64, u64)>);
