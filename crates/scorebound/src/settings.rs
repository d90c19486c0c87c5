//! The methods that change a job's settings. Each group of them is written once, for all jobs that have it.

/// `name(Type) => field;` makes a method that sets an optional field.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($type:ty) => $($field:ident).+;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($field).+ = Some($name.into());
            self
        }
    )*};
}

/// For a field `out: Out`.
macro_rules! out_setters {
    () => {
        $crate::settings::setters! {
            /// Saves the result in this folder, with its per-sample values and plots.
            out(impl Into<std::path::PathBuf>) => out.folder;
            /// Whether to replace a different result in that folder.
            overwrite(bool) => out.overwrite;
        }
    };
}

/// Those of `model_setters` that are not of conditions.
macro_rules! plain_model_setters {
    () => {
        $crate::settings::out_setters!();
        $crate::settings::setters! {
            /// Starts from this λ. A network's range can only be narrowed.
            lambda_min(f64) => usage.lambda_min;
            /// Ends at this λ. A network's range can only be narrowed.
            lambda_max(f64) => usage.lambda_max;
            /// Rounds the operands of a built-in network's inner products, which shifts the result.
            precision(scorebound_backend::ops::Products) => usage.precision;
            /// The seed of all randomness. The default is 0.
            seed(u64) => usage.seed;
            /// The samples in one call of the model. No result depends on it.
            batch_size(usize) => usage.batch_size;
        }
    };
}

/// For the fields `usage: Usage` and `out: Out`.
macro_rules! model_setters {
    () => {
        $crate::settings::plain_model_setters!();
        $crate::settings::setters! {
            /// The weight w of classifier-free guidance, `ε̂_∅ + w·(ε̂_c − ε̂_∅)`. The default, 1, is none.
            guidance(f64) => usage.asked.guidance;
            /// A table of the model's given columns, whose rows the samples take in turn.
            given_data(impl Into<$crate::Source>) => usage.asked.given_data;
        }

        /// Gives every sample or item this class.
        #[must_use]
        pub fn class(self, class: impl ToString) -> Self {
            self.classes([class])
        }

        /// One class for each item of the data. A model's own samples take them in turn.
        #[must_use]
        pub fn classes(mut self, classes: impl IntoIterator<Item = impl ToString>) -> Self {
            self.usage.asked.classes = Some(classes.into_iter().map(|class| class.to_string()).collect());
            self
        }

        /// Gives every sample or item this condition. [`None`](crate::Condition::None) asks for the density without one.
        #[must_use]
        pub fn condition(mut self, condition: scorebound_diffusion::Condition) -> Self {
            self.usage.asked.conditions = Some(vec![condition]);
            self
        }
    };
}

/// For a field `budget: Budget`.
macro_rules! sampler_setters {
    () => {
        $crate::settings::setters! {
            /// The sampler's steps, which the other budgets follow. The default is 512, 256 or 128, by dimension, and more
            /// for a long range of λ. Once they are given, the ODE takes even steps unless `accuracy` is given too.
            steps(usize) => budget.steps;
            /// The SDE's scheme. The default is second order.
            scheme(scorebound_diffusion::solver::Scheme) => budget.scheme;
            /// Hutchinson's probes for each divergence, or 0 for the exact one, which is the ODE's default up to D = 64.
            probes(usize) => budget.probes;
            /// The error in nats that the ODE may leave in each log-density. The default is 0.01 up to D = 64. With
            /// probes it is D/1000, at least 0.1, beside their noise.
            accuracy(f64) => budget.accuracy;
            /// The most evaluations of the ODE for one sample. The default is 2,000.
            max_calls(usize) => budget.max_calls;
        }
    };
}

/// The rest of a `Budget`.
macro_rules! estimator_setters {
    () => {
        $crate::settings::setters! {
            /// Whose estimators and budgets are the defaults.
            protocol($crate::Protocol) => budget.protocol;
            /// The kind of ELBO. The default is pointwise.
            elbo(scorebound_eval::ElboKind) => budget.elbo;
            /// The values of λ in each ELBO. The default is 3/8 of the steps.
            elbo_draws(usize) => budget.elbo_draws;
            /// Forward paths from each point, for the tight bounds or the SDE's own likelihood.
            paths(usize) => budget.paths;
            /// Solves the ODE in this many even steps, whatever their error.
            ode_steps(usize) => budget.ode_steps;
            /// The ODE's solver.
            ode_solver($crate::OdeMethod) => budget.ode_solver;
            /// Scales the default accuracy: 1e-5 leaves it as it is, and 1e-6 is ten times as fine.
            tolerance(f64) => budget.tolerance;
        }
    };
}

/// For a field `data: Selection`.
macro_rules! data_setters {
    () => {
        $crate::settings::setters! {
            /// The part of the data to use. For files the default is the test split, if they have one or
            /// the model was trained on them. Otherwise it is all.
            split(scorebound_data::Split) => data.split;
            /// Uses only this many items, from the first.
            limit(usize) => data.limit;
            /// Whether to scale images of another size to cover the model's, and keep the centre.
            resize(bool) => data.resize;
            /// The column of a table that names each row. The default is the one that the model was trained with.
            id(impl Into<String>) => data.columns.id;
            /// Where the items' labels are: `auto`, a column, a file or `none`. The default is `auto` for a model that takes a
            /// class. For any other, labels only group the items.
            labels(impl Into<String>) => data.labels;
        }

        /// Reads these columns of a table, by name or by number. The default is the model's own.
        #[must_use]
        pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.data.columns.keep = $crate::source::names(columns);
            self
        }

        /// Leaves these columns of a table out.
        #[must_use]
        pub fn drop(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.data.columns.drop = $crate::source::names(columns);
            self
        }
    };
}

/// For the fields `rows: RowSettings` and `usage: Usage`.
macro_rules! row_setters {
    () => {
        $crate::settings::setters! {
            /// One condition for each item of the data. A model's own samples take them in turn.
            conditions(impl Into<Vec<scorebound_diffusion::Condition>>) => usage.asked.conditions;
            /// Takes the range of λ from this schedule's ends.
            schedule(scorebound_diffusion::schedule::Schedule) => rows.schedule;
            /// Stops once the standard error is this small: that of R^U, of the data's ODE likelihood, or
            /// of an estimator's first column.
            target_stderr(f64) => rows.target_stderr;
        }
        $crate::settings::part_setters!();
    };
}

/// For a field `rows: RowSettings`.
macro_rules! part_setters {
    () => {
        $crate::settings::setters! {
            /// Does only one part, such as `"2/8".parse()?`, for [`Merge`](crate::Merge) to join.
            shard(scorebound_report::Shard) => rows.shard;
            /// Writes one CSV row for each sample or item.
            per_sample(impl Into<std::path::PathBuf>) => rows.per_sample;
        }
    };
}

pub(crate) use {
    data_setters, estimator_setters, model_setters, out_setters, part_setters, plain_model_setters, row_setters,
    sampler_setters, setters,
};
