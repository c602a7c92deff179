//! Which commits stand for a change, which release first had each, and which were taken back.

use std::collections::BTreeMap;

use roost_git::Logged;
use roost_proof::pattern;
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub struct Change<'a> {
    pub commit: &'a Logged<'a>,
    pub title: String,
    pub pull: Option<u64>,
    /// The place of the commit that is tagged with it.
    pub release: Option<usize>,
    /// Its pull request's, where the forge was asked.
    pub labels: Vec<String>,
}

/// Commits are known by their places, which count from the newest.
pub struct Graph<'a> {
    commits: &'a [Logged<'a>],
    /// Those outside the range are `None`.
    parents: Vec<Vec<Option<usize>>>,
}

pub fn release_of<'a>(commit: &Logged<'a>) -> Option<&'a str> {
    commit.tags().filter(|tag| pattern!(r"[0-9]\.[0-9]|^v[0-9]").is_match(tag)).min_by_key(|tag| tag.len())
}

/// What a revert's title says that it takes back.
pub fn reverted_title(title: &str) -> Option<&str> {
    let start = title
        .starts_with(['R', 'r'])
        .then(|| pattern!(r#"(?i)^(revert(\([^)]*\))?!?:\s*|(revert|reapply)\s+")"#).find(title))??;
    let rest = &title[start.end()..];
    Some(if start.as_str().ends_with('"') { rest.rsplit_once('"').map_or(rest, |(inner, _)| inner) } else { rest })
}

impl<'a> Graph<'a> {
    pub fn of(commits: &'a [Logged<'a>]) -> Self {
        let places: FxHashMap<_, _> = commits.iter().map(|commit| commit.id).zip(0..).collect();
        let parents = commits.iter().map(|commit| commit.parents().map(|id| places.get(id).copied()).collect());
        Self { commits, parents: parents.collect() }
    }

    pub fn has_releases(&self) -> bool {
        self.commits.iter().any(|commit| release_of(commit).is_some())
    }

    /// Newest first. With `by_release`, what a release had stays in it, and its later revert is news.
    pub fn changes(&self, by_release: bool) -> Vec<Change<'a>> {
        let (stands_for, releases) = (self.stands_for(), self.releases());
        let change = |place: usize| {
            let (commit, release) = (&self.commits[place], releases[place]);
            let (title, pull) = commit.title();
            (stands_for[place] == Some(place)).then(|| Change {
                commit,
                title: title.into(),
                pull,
                release,
                labels: Vec::new(),
            })
        };
        let mut changes: Vec<_> = (0..self.commits.len()).map(change).collect();
        self.cancel_reverts(&mut changes, &stands_for, by_release);
        changes.into_iter().flatten().collect()
    }

    /// Marks and returns what is reached from `starts` and is not yet marked.
    fn flood(&self, starts: impl Iterator<Item = usize>, is_marked: &mut [bool]) -> Vec<usize> {
        let (mut ahead, mut reached) = (Vec::from_iter(starts), Vec::new());
        while let Some(place) = ahead.pop() {
            if !std::mem::replace(&mut is_marked[place], true) {
                reached.push(place);
                ahead.extend(self.parents[place].iter().flatten());
            }
        }
        reached
    }

    fn releases(&self) -> Vec<Option<usize>> {
        let (mut is_released, mut releases) = (vec![false; self.commits.len()], vec![None; self.commits.len()]);
        for tagged in (0..self.commits.len()).rev().filter(|place| release_of(&self.commits[*place]).is_some()) {
            self.flood([tagged].into_iter(), &mut is_released)
                .into_iter()
                .for_each(|place| releases[place] = Some(tagged));
        }
        releases
    }

    /// For each commit, the one that stands for it. A pull request's merge stands for its commits, unless they are
    /// pull requests or releases themselves. Any other merge stands for nothing.
    fn stands_for(&self) -> Vec<Option<usize>> {
        let (mut is_seen, mut stands_for) = (vec![false; self.commits.len()], vec![None; self.commits.len()]);
        // A commit's second visit comes when all behind its first parent has been seen.
        let mut visits: Vec<_> = (0..self.commits.len()).rev().map(|place| (place, false)).collect();
        while let Some((place, is_second)) = visits.pop() {
            let parents = &self.parents[place];
            let merged = || parents.iter().skip(1).flatten().copied();
            if !is_second {
                if !std::mem::replace(&mut is_seen[place], true) {
                    visits.push((place, true));
                    visits.extend(parents.first().copied().flatten().map(|parent| (parent, false)));
                }
            } else if parents.len() < 2 {
                stands_for[place] = Some(place);
            } else if self.commits[place].title().1.is_none() {
                visits.extend(merged().map(|parent| (parent, false)));
            } else {
                let inside = self.flood(merged(), &mut is_seen);
                let is_whole = |commit: &Logged| commit.title().1.is_some() || release_of(commit).is_some();
                if inside.iter().any(|inner| is_whole(&self.commits[*inner])) {
                    inside.into_iter().for_each(|inner| is_seen[inner] = false);
                    visits.extend(merged().map(|parent| (parent, false)));
                } else {
                    inside.into_iter().chain([place]).for_each(|inner| stands_for[inner] = Some(place));
                }
            }
        }
        stands_for
    }

    /// From the newest, so that a revert which was itself reverted takes nothing back.
    fn cancel_reverts(&self, changes: &mut [Option<Change>], stands_for: &[Option<usize>], by_release: bool) {
        let is_revert = |change: &Change| {
            reverted_title(&change.title).is_some() || change.commit.message.contains("This reverts commit")
        };
        let reverts: Vec<_> =
            (0..changes.len()).filter(|place| changes[*place].as_ref().is_some_and(is_revert)).collect();
        if reverts.is_empty() {
            return;
        }
        let ids: BTreeMap<_, _> = self.commits.iter().map(|commit| commit.id).zip(0..).collect();
        let (mut titled, mut members) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for (place, standing) in stands_for.iter().enumerate() {
            match *standing {
                Some(same) if same == place => titled.entry(self.commits[place].title().0).or_default().push(place),
                Some(merge) => members.entry(merge).or_default().push(place),
                None => {}
            }
        }
        for place in reverts {
            let Some(revert) = changes[place].clone() else { continue };
            let (inner, own) =
                (reverted_title(&revert.title), members.get(&place).into_iter().flatten().chain([&place]));
            // A squashed pull request repeats the messages of its commits, which may have reverted one another.
            let named = own
                .filter(|_| inner.is_some() || revert.pull.is_none())
                .flat_map(|own| {
                    pattern!(r"This reverts commit ([0-9a-f]{7,64})").captures_iter(self.commits[*own].message)
                })
                .filter_map(|found| {
                    ids.range(&found[1]..).next().filter(|(id, _)| id.starts_with(&found[1])).map(|(_, target)| *target)
                });
            let mut targets: Vec<usize> = named.collect();
            let standing = |target: usize| match stands_for[target] {
                Some(merge) if merge != target => {
                    members[&merge].iter().all(|member| targets.contains(member)).then_some(merge)
                }
                same => same,
            };
            targets = targets.iter().filter_map(|target| standing(*target)).collect();
            if targets.is_empty() {
                let alike = inner.and_then(|inner| titled.get(roost_git::without_number(inner).0));
                targets.extend(alike.into_iter().flatten().find(|other| **other > place && changes[**other].is_some()));
            }
            let is_unreleased = |target: &usize| {
                changes[*target].as_ref().is_some_and(|target| !by_release || target.release == revert.release)
            };
            let cancelled: Vec<_> = targets.iter().copied().filter(is_unreleased).collect();
            let all = (!cancelled.is_empty() && cancelled.len() == targets.len()).then_some(place);
            cancelled.into_iter().chain(all).for_each(|place| changes[place] = None);
        }
    }
}
