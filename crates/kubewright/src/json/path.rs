use std::fmt;

/// A place in an object, shown as `spec.ports[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Path(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Member(String),
    Item(usize),
}

impl Path {
    /// Reads a path as the API server's messages write it. Items named by key become item 0.
    pub(crate) fn parse(text: &str) -> Self {
        let mut steps = Vec::new();
        for (index, part) in text.split(['[', ']']).enumerate() {
            if index % 2 == 1 {
                steps.push(Step::Item(part.parse().unwrap_or(0)));
            } else {
                steps.extend(part.split('.').filter(|name| !name.is_empty()).map(|name| Step::Member(name.into())));
            }
        }
        Self(steps)
    }

    /// Runs `visit` one step further down.
    pub(crate) fn with<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.0.push(step);
        let result = visit(self);
        self.0.pop();
        result
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Member(name) if name.contains('.') => write!(f, "[{name:?}]")?,
                Step::Member(name) if index == 0 => f.write_str(name)?,
                Step::Member(name) => write!(f, ".{name}")?,
                Step::Item(position) => write!(f, "[{position}]")?,
            }
        }
        Ok(())
    }
}
