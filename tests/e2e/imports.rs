//! No two modules of a crate import each other, and no kind of job imports another.
//!
//! Imports are compared among siblings: `a::x` using `b::y` is an import of `b` by `a`. A module's
//! use of its own parent or children is not counted, since those form one unit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

use crate::support::repository;

/// Connecting through a jump host is a real recursion, which these modules share.
const JUMP_HOST_CYCLE: [&str; 4] = ["auth", "connect", "proxy_command", "transport"];

/// A module's path within its crate.
type Module = Vec<String>;

/// For each module, the siblings that it or its children import.
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// Collects the paths that one file names, outside its tests.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Paths {
    fn add_tree(&mut self, mut prefix: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_tree(prefix.clone(), item);
                }
            }
            UseTree::Name(name) => prefix.push(name.ident.to_string()),
            UseTree::Rename(rename) => prefix.push(rename.ident.to_string()),
            UseTree::Glob(_) => {}
        }
        self.0.push(prefix);
    }
}

impl<'ast> Visit<'ast> for Paths {
    fn visit_item_use(&mut self, item: &'ast ItemUse) {
        // A public re-export only keeps a released path working.
        if !matches!(item.vis, Visibility::Public(_)) {
            self.add_tree(Vec::new(), &item.tree);
        }
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        let names = path.segments.iter().map(|part| part.ident.to_string());
        self.0.push(names.collect());
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _inline_module: &'ast ItemMod) {}
}

/// Returns the source of each module in `directory`, apart from tests and released aliases.
fn read_modules(directory: &Path, parent: &[String], sources: &mut BTreeMap<Module, String>) {
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = match name {
            "tests" | "testing" | "compat" => continue,
            "lib" | "main" | "mod" => parent.to_vec(),
            _ => [parent, &[name.to_owned()]].concat(),
        };

        if path.is_dir() {
            read_modules(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(module, std::fs::read_to_string(path).unwrap());
        }
    }
}

/// Turns a path that starts with `crate` or `super` into one from the crate's root.
fn resolve(module: &[String], path: &[String]) -> Option<Module> {
    let supers = path.iter().take_while(|name| *name == "super").count();
    match path.first()?.as_str() {
        "crate" => Some(path[1..].to_vec()),
        "super" => Some([&module[..module.len() - supers], &path[supers..]].concat()),
        _ => None,
    }
}

fn imports_of(sources: &BTreeMap<Module, String>) -> Imports {
    let mut imports = Imports::new();
    for (module, source) in sources {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(source).unwrap());

        for target in paths.0.iter().filter_map(|path| resolve(module, path)) {
            let shared = module
                .iter()
                .zip(&target)
                .take_while(|(a, b)| a == b)
                .count();
            if let (Some(from), Some(to)) = (module.get(..=shared), target.get(..=shared))
                && sources.contains_key(to)
            {
                imports
                    .entry(from.to_vec())
                    .or_default()
                    .insert(to.to_vec());
            }
        }
    }
    imports
}

fn imports_of_crate(directory: &Path) -> Imports {
    let mut sources = BTreeMap::new();
    read_modules(&directory.join("src"), &[], &mut sources);
    imports_of(&sources)
}

/// Returns the modules that import themselves by way of others.
fn modules_in_cycles(imports: &Imports) -> Vec<String> {
    let reaches_itself = |start: &&Module| {
        let mut seen = BTreeSet::new();
        let mut pending: Vec<_> = imports[*start].iter().collect();
        while let Some(module) = pending.pop() {
            if seen.insert(module) {
                pending.extend(imports.get(module).into_iter().flatten());
            }
        }
        seen.contains(start)
    };
    let in_cycles = imports.keys().filter(reaches_itself);
    in_cycles.map(|module| module.join("::")).collect()
}

fn crates() -> Vec<PathBuf> {
    let libraries = repository().join("libs").read_dir().unwrap();
    let programs = ["messages", "coordinator", "agent", "cli"];
    let programs = programs.map(|name| repository().join(name));
    let libraries = libraries.map(|entry| entry.unwrap().path());
    libraries.chain(programs).collect()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let mut cycles = BTreeMap::new();
    for directory in crates() {
        let mut modules = modules_in_cycles(&imports_of_crate(&directory));
        if directory.ends_with("libs/ssh") {
            modules.retain(|module| !JUMP_HOST_CYCLE.contains(&module.as_str()));
        }
        if !modules.is_empty() {
            cycles.insert(directory, modules);
        }
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn no_kind_of_job_imports_another() {
    for (directory, kinds) in [
        ("messages", &["job", "kinds"][..]),
        ("agent", &["kinds"]),
        ("cli", &["commands", "jobs"]),
    ] {
        let directory = repository().join(directory);
        assert!(directory.join("src").join(kinds.join("/")).is_dir());

        let mut imports = imports_of_crate(&directory);
        imports.retain(|module, _| module[..module.len() - 1] == *kinds);
        assert!(imports.is_empty(), "{imports:#?}");
    }
}

#[test]
fn a_cycle_through_a_child_module_is_found() {
    let sources = [
        ("a", "mod x;"),
        ("a::x", "use crate::{b::Thing, c};"),
        ("b", "fn f() { super::a::g(); }"),
        ("c", ""),
    ];
    let sources = sources.map(|(module, source)| {
        let module = module.split("::").map(str::to_owned).collect();
        (module, source.to_owned())
    });

    assert_eq!(modules_in_cycles(&imports_of(&sources.into())), ["a", "b"]);
}
