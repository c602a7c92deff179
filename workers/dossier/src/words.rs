//! Ranks source files by a report's words, with an index for each repository that follows it from commit to commit.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use heck::ToSnakeCase;
use roost_proof::{paths, pattern, smells};
use sha2::{Digest, Sha256};
use tantivy::collector::TopDocs;
use tantivy::directory::MmapDirectory;
use tantivy::query::{BooleanQuery, BoostQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value};
use tantivy::store::Compressor;
use tantivy::{Index, IndexSettings, IndexWriter, ReloadPolicy, TantivyDocument, Term, doc};

use crate::Codebase;

/// Part of the index's folder name. Raise it when what is indexed changes.
const FORMAT: u32 = 1;
/// The rest of a longer file is generated or data.
const INDEXED_BYTES: usize = 512 * 1024;
const FILES_AT_A_TIME: usize = 2000;
const MAX_TERMS: usize = 300;

struct Words {
    index: Index,
    /// `blob path`
    key: Field,
    text: Field,
    /// The names that a file defines, and its own.
    symbols: Field,
}

impl Codebase {
    /// Paths, best first. The index is kept under `cache`.
    pub(crate) async fn rank_by_words(&self, report: &str, cache: &Path, count: usize) -> Result<Vec<String>> {
        let name = hex::encode(&Sha256::digest(self.revision.repository.git_dir().as_os_str().as_encoded_bytes())[..8]);
        let folder = cache.join(format!("words-{FORMAT}-{name}"));
        let (_lock, words, indexed) = tokio::task::spawn_blocking(move || open(folder)).await??;

        let is_aside = pattern!(
            r"(^|/)(node_modules|vendor|third_party|dist|examples?|docs?|bench(es|marks?)?)/|\.min\.js$|\.d\.ts$"
        );
        let sources = self.files.iter().filter(|file| paths::is_code(&file.path) && !is_aside.is_match(&file.path));
        let sources: Vec<_> = sources
            .filter(|file| !paths::is_test(&file.path) && !paths::steers_tests(&file.path))
            .map(|file| (format!("{} {}", file.blob, file.path), file))
            .collect();
        let keys = sources.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join("\0");
        if keys != indexed {
            let (had, has): (HashSet<_>, HashSet<_>) = (indexed.split('\0').collect(), keys.split('\0').collect());
            let mut writer: IndexWriter = words.index.writer(60 << 20)?;
            for gone in had.difference(&has) {
                writer.delete_term(Term::from_field_text(words.key, gone));
            }
            let new: Vec<_> = sources.iter().filter(|(key, _)| !had.contains(key.as_str())).collect();
            for batch in new.chunks(FILES_AT_A_TIME) {
                let contents = self.revision.read(&batch.iter().map(|(_, file)| *file).collect::<Vec<_>>()).await?;
                tokio::task::block_in_place(|| {
                    batch
                        .iter()
                        .zip(contents)
                        .try_for_each(|((key, file), content)| words.add(&writer, key, &file.path, &content))
                })?;
            }
            tokio::task::block_in_place(|| {
                let mut commit = writer.prepare_commit()?;
                commit.set_payload(&keys);
                commit.commit()?;
                writer.wait_merging_threads()
            })?;
        }
        words.search(report, count)
    }
}

/// With the keys that it holds. The lock keeps another commit's search from changing it meanwhile.
fn open(folder: PathBuf) -> Result<(File, Words, String)> {
    roost_host::private_folder(&folder)?;
    let lock = File::open(&folder)?;
    lock.lock()?;
    let stemmed = TextFieldIndexing::default().set_tokenizer("en_stem").set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    let key = schema.add_text_field("key", STRING | STORED);
    let text = schema.add_text_field("text", TextOptions::default().set_indexing_options(stemmed.clone()));
    // Without length norms: a file that defines the name is the place, however much else it defines.
    let symbols =
        schema.add_text_field("symbols", TextOptions::default().set_indexing_options(stemmed.set_fieldnorms(false)));
    let settings = IndexSettings { docstore_compression: Compressor::None, ..IndexSettings::default() };
    let index =
        Index::builder().schema(schema.build()).settings(settings).open_or_create(MmapDirectory::open(&folder)?)?;
    let indexed = index.load_metas()?.payload.unwrap_or_default();
    Ok((lock, Words { index, key, text, symbols }, indexed))
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    smells::words_in_order(text).filter(|word| word.len() > 1)
}

/// `default_map` and `defaultMap` both become `default map defaultmap`.
fn spelled_out(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len());
    for word in identifiers(text) {
        if word.bytes().skip(1).any(|byte| byte == b'_' || byte.is_ascii_uppercase()) {
            let parts = word.to_snake_case();
            spelled.extend([&parts, " ", &parts.replace('_', "")]);
        } else {
            spelled += word;
        }
        spelled.push(' ');
    }
    spelled
}

impl Words {
    fn add(&self, writer: &IndexWriter, key: &str, path: &str, content: &[u8]) -> Result<()> {
        let text = String::from_utf8_lossy(&content[..content.len().min(INDEXED_BYTES)]);
        let words: Vec<_> = identifiers(&text).collect();
        let defines = ["def", "class", "fn", "func", "function", "struct", "enum", "trait", "interface"];
        let defined = words.windows(2).filter(|pair| defines.contains(&pair[0])).map(|pair| pair[1].replace('_', ""));
        let name = paths::file_name(path).split('.').next().unwrap_or_default();
        let symbols: Vec<_> = defined.collect::<BTreeSet<_>>().into_iter().chain([spelled_out(name)]).collect();
        writer.add_document(doc!(self.key => key, self.text => spelled_out(&format!("{path} {text}")), self.symbols => symbols.join(" ")))?;
        Ok(())
    }

    fn terms(&self, text: &str) -> Result<BTreeSet<String>> {
        let (mut analyzer, mut terms) = (self.index.tokenizer_for_field(self.text)?, BTreeSet::new());
        analyzer.token_stream(text).process(&mut |token| {
            if terms.len() < MAX_TERMS {
                terms.insert(token.text.clone());
            }
        });
        Ok(terms)
    }

    fn names_in(&self, text: &str) -> Result<BTreeSet<String>> {
        let as_code = pattern!(r"`[^`\n]+`|\w+\(|\w+\.\w+|\w+_\w+|\b\w+[a-z][A-Z]\w*").find_iter(text);
        self.terms(&as_code.map(|found| found.as_str().replace('_', "") + " ").collect::<String>())
    }

    fn search(&self, report: &str, count: usize) -> Result<Vec<String>> {
        // The frames of a pasted trace have been mapped already. The code that they quote is mostly other people's.
        let report = pattern!(r#"(?m)^ +(File ".*(\n {4}.*)*|at .*)$"#).replace_all(report, "");
        let errors: Vec<_> =
            pattern!(r"\w*(Error|Exception|panic)\w*:.*").find_iter(&report).map(|found| found.as_str()).collect();
        let (plain, named, blamed) =
            (self.terms(&spelled_out(&report))?, self.names_in(&report)?, self.names_in(&errors.join("\n"))?);
        let mut clauses: Vec<Box<dyn Query>> = Vec::new();
        // A plain word only might name a symbol. One written as code does, and one in the error was there when it failed.
        for (field, terms, weight) in [
            (self.text, &plain, 1.0),
            (self.symbols, &plain, 0.5),
            (self.symbols, &named, 2.0),
            (self.symbols, &blamed, 4.0),
        ] {
            for term in terms {
                let query = TermQuery::new(Term::from_field_text(field, term), IndexRecordOption::WithFreqs);
                clauses.push(Box::new(BoostQuery::new(Box::new(query), weight)));
            }
        }
        let searcher = self.index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher();
        let mut paths = Vec::new();
        for (_, address) in
            searcher.search(&BooleanQuery::union(clauses), &TopDocs::with_limit(count).order_by_score())?
        {
            let document: TantivyDocument = searcher.doc(address)?;
            paths
                .extend(document.get_first(self.key).and_then(|key| Some(key.as_str()?.split_once(' ')?.1.to_owned())));
        }
        Ok(paths)
    }
}
