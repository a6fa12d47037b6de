//! The boundary round a plan.

use std::path::{Path, PathBuf};

use super::provider::CLOUDS;
use super::{EnvValue, Plan, history};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::home::Area;
use crate::base::{files, limits};
use crate::bundle::working::servers;
use crate::bundle::{Bundle, SERVERS};
use crate::guard::INBOX_VARIABLE;
use crate::guard::hook::HookOrigin;
use crate::model::filter::wildcard;
use crate::model::sandbox::HostPattern;
use crate::sandbox::{
    Boundary, BoundaryDraft, Confinement, INSIDE_PREFIX, LoginCopy, installation,
};

impl<'a> Plan<'a> {
    /// Writes the generated home into a sandbox's folder, and makes the plan start `asp confine`.
    pub(super) fn confine(&mut self, confinement: &Confinement) -> Result<Boundary> {
        let (site, bundle) = (self.home.site, self.home.bundle);
        let (ctx, home) = (site.ctx, site.ctx.user_home()?);
        let mut draft = BoundaryDraft::new(
            ctx,
            confinement.clone(),
            site.project,
            site.cwd,
            !site.is_read_only,
        )?;

        for word in self.program.iter().filter(|word| word.starts_with('/')) {
            draft.read(installation(word.as_ref(), home));
        }
        draft.read(files_of(ctx, bundle));
        // The sandbox makes its own copies of the servers, so the downloads must be whole.
        servers::download(ctx, bundle, site.project);
        for name in &bundle.index.server_packages {
            let dir = servers::stored(ctx, name);
            if let Ok(python) = fs_err::read_link(dir.join(servers::PYTHON)) {
                draft.read(installation(&python, home));
            }
            draft.read([dir]);
        }
        draft.read(self.files.iter().map(|(file, _)| file.clone()));
        let checkout = self.add_hooks_files(home);
        let is_outside = |path: &PathBuf| {
            !site
                .folders
                .first()
                .is_some_and(|top| path.starts_with(top))
        };
        // A link in the project leads wherever its author likes, so it opens nothing.
        draft.read(
            self.guard
                .readable
                .iter()
                .filter(|path| is_outside(path))
                .cloned(),
        );

        draft.read(checkout.map(Path::to_owned));
        // A job in a worktree must not see the user's checkout, where its rules hide nothing.
        let project = files::resolved(site.project);
        let packages = self
            .needs
            .packages
            .iter()
            .filter(|dir| !project.starts_with(dir));
        draft.read(
            packages
                .filter(|dir| !dir.starts_with(ctx.home.root()))
                .filter(|dir| is_outside(dir))
                .cloned(),
        );
        let sessions = history::project_dir(site);
        // Nor does a link among the sessions, which an earlier agent could write, or in a space.
        let linked = self
            .home
            .link_targets()
            .chain(self.needs.read.iter().cloned());
        let linked = linked.filter(|path| !path.starts_with(ctx.home.root()));
        draft.read(linked.filter(is_outside).flat_map(with_linked_children));

        let own = self.folders.iter().filter(|dir| dir.starts_with(&sessions));
        own.chain(&self.needs.write)
            .for_each(|dir| draft.write(dir.clone()));
        if let Some(EnvValue::Text(inbox)) = self.env.get(INBOX_VARIABLE) {
            draft.write(inbox.into());
        }
        let generated = draft.folder().harness();
        for login in self.home.write_for_sandbox(&generated)? {
            draft.copy_login(login);
        }
        for (user, name) in std::mem::take(&mut self.needs.logins) {
            let inside = draft.folder().home().join(name);
            draft.copy_login(LoginCopy { user, inside });
        }
        self.open_connection(&mut draft)?;
        draft.enforce_rules(&self.guard, checkout)?;
        // What `asp` sets for its own use also holds for the children that it starts outside.
        draft.remove_variables(self.unset.extract_if(.., |name| !name.starts_with("ASP_")));
        let limit = self.guard.limit.as_ref();
        draft.finish(Some(
            limit.map_or(&site.options.allow, |limit| &limit.rules),
        ))
    }

    /// Lets the guard's hooks find their scripts. Returns the user's own checkout, if a job in a
    /// worktree runs a hook from there.
    fn add_hooks_files(&mut self, home: &Path) -> Option<&'a Path> {
        let site = self.home.site;
        let (mut checkout, mut of_callers) = (None, Vec::new());
        for hook in &self.guard.hooks {
            let handler = serde_json::json!(hook.handler);
            self.needs.naming.push(handler.to_string());
            match hook.origin {
                HookOrigin::Space => {
                    of_callers.extend(hook.is_of_caller.then(|| hook.folder.clone()))
                }
                HookOrigin::User => self
                    .needs
                    .read_named(&handler, home, &self.home.user, false),
                HookOrigin::Checkout => {}
            }
            if hook.origin != HookOrigin::Space
                && !site.folders.contains(&hook.folder.as_path())
                && hook.folder.starts_with(site.project)
            {
                checkout = Some(site.project);
            }
        }
        self.guard.readable.extend(of_callers);
        checkout
    }

    /// Opens the hosts, variables and files by which the harness and the servers log in.
    fn open_connection(&self, draft: &mut BoundaryDraft) -> Result<()> {
        let (site, bundle) = (self.home.site, self.home.bundle);
        let (ctx, provider) = (site.ctx, &site.profile.provider);
        let fits =
            |patterns: &[&str], name: &str| patterns.iter().any(|pattern| wildcard(pattern, name));
        // A file that is no text names nothing.
        let text_of = |file: PathBuf| files::read_text(&file, limits::CONFIG_BYTES).ok().flatten();

        let mut connection = self.needs.connection.clone();
        connection.extend(site.options.model.clone());
        connection.extend(
            provider
                .files
                .iter()
                .filter_map(|name| text_of(self.home.user.join(name))),
        );
        for name in ctx
            .var_names()
            .filter(|name| fits(provider.variables, name))
        {
            connection.extend(ctx.var(name).map(|value| format!("{name} {value}")));
        }
        let connection = connection.join("\n");
        let addresses = connection
            .split(['"', '\'', '=', ' ', '\n', '\r'])
            .filter(|word| word.starts_with("http"));
        draft.reach(addresses.filter_map(|word| HostPattern::for_url(&word.parse().ok()?)));

        let (mut hosts, mut variables) = (provider.hosts.to_vec(), provider.variables.to_vec());
        let lower = connection.to_lowercase();
        for cloud in CLOUDS.iter().filter(|cloud| lower.contains(cloud.sign)) {
            hosts.extend(cloud.hosts);
            variables.extend(cloud.variables);
            draft.read([ctx.user_home()?.join(cloud.login_folder)]);
        }
        draft.reach(hosts.iter().filter_map(|host| host.parse().ok()));
        // Such a variable may name a key's file, as `GOOGLE_APPLICATION_CREDENTIALS` does.
        let named = ctx
            .var_names()
            .filter(|name| fits(&variables, name) && !self.unset.iter().any(|it| it == name))
            .filter_map(|name| ctx.var(name).map(str::to_owned));
        let of_login = site.login().into_iter().flat_map(|login| {
            let names = login.env.keys().filter(|name| fits(&variables, name));
            names.filter_map(|name| login.value(name, &self.secrets))
        });
        draft.read(
            named
                .chain(of_login)
                .map(PathBuf::from)
                .filter(|file| file.is_absolute() && file.is_file()),
        );

        let index = &bundle.index;
        let mut naming = vec![
            connection,
            serde_json::to_string(&(&index.server_variables, &index.option_variables))?,
        ];
        naming.extend(self.needs.naming.iter().cloned());
        naming.extend(self.home.server_lists());
        naming.extend(text_of(bundle.dir.join(SERVERS)));
        for plugin in index.plugins.iter().map(|name| bundle.plugin(name)) {
            naming.extend(
                [".mcp.json", "hooks/hooks.json"]
                    .iter()
                    .filter_map(|name| text_of(plugin.join(name))),
            );
        }
        let words = || {
            naming
                .iter()
                .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
        };
        draft.keep_variables(|name| {
            self.secrets.get(name).is_none() && words().any(|word| word == name)
                || fits(&variables, name)
        });
        Ok(())
    }
}

/// The name under which a variable of the plan travels to the harness. `asp`'s own are also for
/// the supervisor, unless a space has set one.
pub(super) fn name_outside(bundle: &Bundle, name: String) -> String {
    if name.starts_with("ASP_")
        && !name.starts_with("ASP_SECRET_")
        && !bundle.index.env.contains_key(&name)
    {
        return name;
    }
    format!("{INSIDE_PREFIX}{name}")
}

/// A working copy links to the project's other copies, and a stored bundle into the store.
fn files_of(ctx: &Context, bundle: &Bundle) -> Vec<PathBuf> {
    let mut paths = vec![bundle.dir.clone()];
    if bundle.is_working_copy() {
        paths.extend(bundle.dir.parent().map(Path::to_owned));
    } else if bundle.is_in_store() {
        paths.extend([Area::Parts, Area::Snapshots].map(|area| ctx.home.area(area)));
    }
    paths.extend((!bundle.index.packages.is_empty()).then(|| ctx.home.area(Area::Packages)));
    paths
}

/// People link single skills and scripts to their dotfiles.
fn with_linked_children(path: PathBuf) -> Vec<PathBuf> {
    // What cannot be listed here, the harness could not load either.
    let children = files::children(&path).unwrap_or_default();
    let links = children
        .iter()
        .map(fs_err::DirEntry::path)
        .filter(|child| child.is_symlink());
    Vec::from_iter(links.chain([path]))
}
