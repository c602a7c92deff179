//! Reads the workflows of GitHub Actions, and those of Gitea and Forgejo, which have the same format.

use serde_json::{Value, json};

use super::expression::{may_be_true, substitute_expressions};
use super::job::{EnvVars, Job, SECRET_MARKER};
use super::matrix::select_combination;
use crate::detect::images::Container;
use crate::files::{format_scalar, list_elements, list_entries};
use crate::{Directory, paths};

/// For reusable workflows and composite actions, which may call themselves.
const MAX_CALL_DEPTH: usize = 4;
const MAX_JOBS: usize = 300;
const MAX_STEPS: usize = 500;

struct Reader<'a> {
    root: &'a Directory<'a>,
    jobs: Vec<Job>,
    visited_job_count: usize,
    /// A warning for each call of a workflow that cannot be read.
    external_calls: Vec<String>,
    warnings: &'a mut Vec<String>,
}

pub fn read_jobs(root: &Directory, warnings: &mut Vec<String>) -> Vec<Job> {
    let mut reader = Reader { root, jobs: Vec::new(), visited_job_count: 0, external_calls: Vec::new(), warnings };
    let workflow_paths = [".github", ".gitea", ".forgejo"].into_iter().flat_map(|name| {
        let directory = root.get_subdirectory(name);
        directory.list_files().map(move |path| directory.resolve_path(path))
    });
    for path in workflow_paths.filter(|path| paths::is_workflow(path)) {
        reader.read_workflow(&path, None, 0);
    }
    // Most such calls only label or deploy. They matter when no other job runs tests.
    if reader.jobs.iter().all(|job| job.list_tests().next().is_none()) {
        reader.warnings.append(&mut reader.external_calls);
    }
    reader.jobs
}

/// The job that calls a reusable workflow.
struct Caller {
    inputs: EnvVars,
    is_occasional: bool,
}

impl Reader<'_> {
    fn read_workflow(&mut self, path: &str, caller: Option<&Caller>, depth: usize) {
        let workflow = match self.root.read_yaml(path) {
            Ok(workflow) => workflow,
            Err(error) => return self.warnings.push(format!("{path} was not used: {error}.")),
        };
        let triggers = &workflow["on"];
        let has_trigger = |name: &str| triggers.get(name).is_some() || list_elements(triggers).contains(&name.into());
        let is_for_tags = triggers["push"].get("tags").is_some() && triggers["push"].get("branches").is_none();
        let is_for_changes = ["pull_request", "pull_request_target", "merge_group"].into_iter().any(has_trigger)
            || (has_trigger("push") && !is_for_tags);
        let is_occasional = caller.map_or(!is_for_changes, |caller| caller.is_occasional);
        let inputs = merge_inputs(&triggers["workflow_call"]["inputs"], caller.map(|caller| &caller.inputs));

        for (id, definition) in list_entries(&workflow["jobs"]) {
            self.visited_job_count += 1;
            let matrix = select_combination(&definition["strategy"]["matrix"]);
            let mut contexts = json!({ "matrix": matrix, "inputs": inputs, "env": {} });
            if self.visited_job_count > MAX_JOBS || !may_be_true(&definition["if"], &contexts) {
                continue;
            }
            match definition["uses"].as_str().map(|target| (target, target.strip_prefix("./"))) {
                Some((_, Some(target))) if depth < MAX_CALL_DEPTH => {
                    let caller = Caller { inputs: substitute_values(&definition["with"], &contexts), is_occasional };
                    self.read_workflow(target, Some(&caller), depth + 1);
                }
                Some((target, _)) if !is_occasional => self.external_calls.push(format!(
                    "The job {id} of {path} was not used: it calls the reusable workflow {target}, which is in another repository or nested too deeply."
                )),
                Some(_) => {}
                None => {
                    for env in [&workflow["env"], &definition["env"], &definition["container"]["env"]] {
                        contexts = add_env(&contexts, env);
                    }
                    let mut job = Job::new(path, id, definition["name"].as_str().unwrap_or_default());
                    job.is_occasional = is_occasional;
                    if !definition["strategy"]["matrix"].as_str().unwrap_or_default().is_empty() {
                        job.warnings.push(format!("The matrix of {} is computed during a run, so its values were not used.", job.origin));
                    }
                    self.read_job(job, &workflow, definition, &contexts);
                }
            }
        }
    }

    fn read_job(&mut self, mut job: Job, workflow: &Value, definition: &Value, contexts: &Value) {
        let get_text = |value: &Value| substitute_expressions(&format_scalar(value).unwrap_or_default(), contexts);
        let get_image = |container: &Value| get_text(container.get("image").unwrap_or(container));
        if crate::pattern!("(?i)windows|macos").is_match(&get_text(&definition["runs-on"])) {
            return;
        }
        job.set_image(&get_image(&definition["container"]));
        for (name, service) in
            list_entries(&definition["services"]).filter(|(_, service)| !get_image(service).is_empty())
        {
            // A job in a container reaches a service by its name and its own port.
            let ports = list_elements(&service["ports"]).iter().filter(|_| definition["container"].is_null());
            let mut env_vars = substitute_values(&service["env"], contexts);
            env_vars.retain(|_, value| !value.contains(SECRET_MARKER));
            let (image, hostname) = (get_image(service), Some(name.clone()));
            job.add_container(&Container {
                image,
                hostname,
                env_vars,
                ports: ports.map(get_text).collect(),
                ..Container::default()
            });
        }
        let defaults = [definition, workflow].map(|owner| get_text(&owner["defaults"]["run"]["working-directory"]));
        let default_directory = defaults.into_iter().find(|path| !path.is_empty()).unwrap_or_default();
        let mut steps = StepReader { root: self.root, job: &mut job, step_count: 0 };
        steps.read_steps(&definition["steps"], contexts, &default_directory, 0);
        self.jobs.push(job);
    }
}

struct StepReader<'a> {
    root: &'a Directory<'a>,
    job: &'a mut Job,
    step_count: usize,
}

impl StepReader<'_> {
    fn read_steps(&mut self, steps: &Value, contexts: &Value, default_directory: &str, depth: usize) {
        for step in list_elements(steps) {
            self.step_count += 1;
            if self.step_count > MAX_STEPS || !may_be_true(&step["if"], contexts) {
                continue;
            }
            let mut contexts = add_env(contexts, &step["env"]);
            let get_text = |value: &Value| format_scalar(value).map(|text| substitute_expressions(&text, &contexts));
            let env_vars = substitute_values(&contexts["env"], &Value::Null);
            let is_posix_shell =
                step["shell"].as_str().is_none_or(|shell| shell.starts_with("bash") || shell.starts_with("sh"));
            if let Some(script) = get_text(&step["run"]).filter(|_| is_posix_shell) {
                let directory = self
                    .root
                    .get_subdirectory(&get_text(&step["working-directory"]).unwrap_or(default_directory.into()));
                self.job.add_script(&directory, &script, &env_vars);
            }
            let Some(action) = step["uses"].as_str() else { continue };
            let inputs = substitute_values(&step["with"], &contexts);
            if !action.starts_with("./") {
                self.job.add_action(self.root, action, &inputs, &env_vars);
                continue;
            }
            let directory = self.root.get_subdirectory(action);
            let Some(name) = directory.find_file(&["action.yml", "action.yaml"]).filter(|_| depth < MAX_CALL_DEPTH)
            else {
                continue;
            };
            match directory.read_yaml(name) {
                Ok(composite) => {
                    contexts["inputs"] = merge_inputs(&composite["inputs"], Some(&inputs));
                    self.read_steps(&composite["runs"]["steps"], &contexts, "", depth + 1);
                }
                Err(error) => {
                    self.job.warnings.push(format!("{} was not used: {error}.", directory.resolve_path(name)))
                }
            }
        }
    }
}

fn substitute_values(mapping: &Value, contexts: &Value) -> EnvVars {
    let values = list_entries(mapping).filter_map(|(name, value)| Some((name, format_scalar(value)?)));
    values.map(|(name, value)| (name.clone(), substitute_expressions(&value, contexts))).collect()
}

fn add_env(contexts: &Value, env: &Value) -> Value {
    let mut extended = contexts.clone();
    substitute_values(env, contexts).into_iter().for_each(|(name, value)| extended["env"][name] = value.into());
    extended
}

fn merge_inputs(declarations: &Value, given: Option<&EnvVars>) -> Value {
    let defaults = list_entries(declarations).map(|(name, input)| (name.clone(), input["default"].clone()));
    let is_boolean = |name: &str| declarations[name]["type"] == "boolean";
    let given = given.into_iter().flatten().map(|(name, value)| {
        (name.clone(), if is_boolean(name) { (value == "true").into() } else { value.as_str().into() })
    });
    Value::from_iter(defaults.chain(given))
}
