//! Puts an agent's lessons into its dossier, whatever the feature.

use anyhow::Result;
use roost_events::agent::Agent;
use roost_events::lesson::{LessonUse, Teaching};

use crate::{Context, Plan};

const MAX_BYTES: usize = 2000;

impl Context {
    /// Those that share the most words with the dossier go first, then those for every job, then the newer.
    pub(crate) async fn teach(&self, plan: &mut Plan, project: &str, agent: Agent) -> Result<Vec<LessonUse>> {
        let Some(dossier) = plan.spec.work.dossier() else { return Ok(Vec::new()) };
        let lessons = self.log.lessons(project).await?;
        let own: Vec<_> = lessons.active().filter(|lesson| lesson.agent == agent).collect();
        if own.is_empty() {
            return Ok(Vec::new());
        }
        let (lowered, blobs) = (dossier.to_lowercase(), Vec::from_iter(own.iter().map(|lesson| lesson.teaching)));
        let mut relevant = Vec::new();
        for (lesson, blob) in own.into_iter().zip(self.log.blobs(&blobs).await?) {
            let Some(Teaching { text, when, .. }) = blob.and_then(|blob| roost_events::unpack(&blob).ok()) else {
                continue;
            };
            let shared = when.iter().filter(|word| lowered.contains(&word.to_lowercase())).count();
            relevant.extend((shared > 0 || when.is_empty()).then_some((shared, lesson, text)));
        }
        relevant.sort_by_key(|(shared, lesson, _)| std::cmp::Reverse((*shared, lesson.taught_at)));

        let smallest = plan.spec.route.iter().map(|model| model.context_tokens as usize / 8).min();
        let (room, mut lines, mut used) = (smallest.unwrap_or(MAX_BYTES).min(MAX_BYTES), String::new(), Vec::new());
        for (_, lesson, text) in relevant {
            let line = format!("- Lesson {}: {text}\n", lesson.id);
            if lines.len() + line.len() <= room {
                lines += &line;
                used.push(LessonUse { lesson: lesson.id, teaching: lesson.teaching });
            }
        }
        if !used.is_empty() {
            // They change seldom, so at the start they keep a provider's cache useful.
            dossier.insert_str(0, &format!("# Lessons from your team, to follow\n{lines}\n"));
            let further = plan.spec.route.iter().map(|model| model.price.worst_case(4 * lines.len() as u64, 0)).sum();
            plan.wanted.spend = plan.wanted.spend + further;
        }
        Ok(used)
    }
}
