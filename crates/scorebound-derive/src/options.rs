//! What a struct's or a field's attributes say.

use syn::{Attribute, Expr, GenericArgument, Lit, Meta, PathArguments, Type};

/// The contents of `#[setting(…)]`.
#[derive(Default)]
pub struct Options {
    pub group: bool,
    pub heading: Option<Expr>,
    pub value: Option<Expr>,
    pub most: Option<Expr>,
    pub into: bool,
    pub no_method: bool,
    pub rust_only: bool,
    pub python_only: bool,
    pub skip: bool,
}

impl Options {
    pub fn of(attributes: &[Attribute]) -> syn::Result<Self> {
        let mut options = Self::default();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("setting")) {
            attribute.parse_nested_meta(|word| {
                match word.path.require_ident()?.to_string().as_str() {
                    "group" => options.group = true,
                    "heading" => options.heading = Some(word.value()?.parse()?),
                    "value" => options.value = Some(word.value()?.parse()?),
                    "most" => options.most = Some(word.value()?.parse()?),
                    "into" => options.into = true,
                    "no_method" => options.no_method = true,
                    "rust_only" => options.rust_only = true,
                    "python_only" => options.python_only = true,
                    "skip" => options.skip = true,
                    _ => return Err(word.error("`setting` has no such option")),
                }
                Ok(())
            })?;
        }
        Ok(options)
    }
}

/// The first paragraph of the doc comment, on one line. Later paragraphs are for Rust's docs alone.
pub fn help(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(text) if let Lit::Str(text) = &text.lit => Some(text.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    };
    Vec::from_iter(attributes.iter().filter_map(line).take_while(|line| !line.is_empty())).join(" ")
}

/// The `T` of `Wrapper<T>`.
pub fn inside<'a>(ty: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}

/// The `T` of `Option<T>`.
pub fn optional(ty: &Type) -> Option<&Type> {
    inside(ty, "Option")
}
