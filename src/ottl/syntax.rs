//! The grammar. Conditions and values are one tree here, since a `(` may begin either; the compiler
//! tells them apart.

use std::borrow::Cow;

use super::fault::Mistake;
use super::lexer::{Token, tokens};
use super::operators::{Arithmetic, Comparison};
use super::value::Value;

/// Of brackets, `not` and signs within each other, and of the keys after one path.
const MAX_DEPTH: usize = 32;

type Result<T> = std::result::Result<T, Mistake>;

#[derive(Debug)]
pub struct Node<'t> {
    pub at: usize,
    pub form: Form<'t>,
}

#[derive(Debug)]
pub enum Form<'t> {
    Literal(Value<'static>),
    /// An enum, or a function that is not called.
    Symbol(&'t str),
    /// Names, and then keys.
    Path(Vec<Word<'t>>, Vec<Node<'t>>),
    Call(Call<'t>, Vec<Node<'t>>),
    List(Vec<Node<'t>>),
    Map(Vec<(Cow<'static, [u8]>, Node<'t>)>),
    Negative(Box<Node<'t>>),
    /// Applied from left to right.
    Arithmetic(Box<Node<'t>>, Vec<(Arithmetic, Node<'t>)>),
    Comparison(Box<Node<'t>>, Comparison, Box<Node<'t>>),
    Not(Box<Node<'t>>),
    And(Vec<Node<'t>>),
    Or(Vec<Node<'t>>),
}

#[derive(Clone, Copy, Debug)]
pub struct Word<'t> {
    pub at: usize,
    pub text: &'t str,
}

#[derive(Debug)]
pub struct Call<'t> {
    pub name: Word<'t>,
    pub arguments: Vec<(Option<Word<'t>>, Node<'t>)>,
}

#[derive(Debug)]
pub struct Statement<'t> {
    pub editor: Call<'t>,
    pub condition: Option<Node<'t>>,
}

/// What a context is inferred from: the first name of each path, and the name of each function.
type Mentions<'t> = Vec<&'t str>;

pub fn statement<'t>(text: &'t str, mentions: &mut Mentions<'t>) -> Result<Statement<'t>> {
    let mut parser = Parser::new(text, mentions)?;
    let name = parser.word("an editor, such as `set`")?;
    let editor = parser.call(name)?;
    let condition = parser.take("where").then(|| parser.or()).transpose()?;
    parser.end(if condition.is_some() { "`and`, `or` or the end" } else { "`where` or the end" })?;
    Ok(Statement { editor, condition })
}

pub fn condition<'t>(text: &'t str, mentions: &mut Mentions<'t>) -> Result<Node<'t>> {
    let mut parser = Parser::new(text, mentions)?;
    let condition = parser.or()?;
    parser.end("`and`, `or` or the end")?;
    Ok(condition)
}

struct Parser<'t, 'm> {
    /// The next one is last.
    tokens: Vec<(usize, Token<'t>)>,
    length: usize,
    depth: usize,
    mentions: &'m mut Mentions<'t>,
}

impl<'t, 'm> Parser<'t, 'm> {
    fn new(text: &'t str, mentions: &'m mut Mentions<'t>) -> Result<Self> {
        let mut tokens = tokens(text)?;
        tokens.reverse();
        Ok(Self { tokens, length: text.trim_end().len(), depth: 0, mentions })
    }

    fn or(&mut self) -> Result<Node<'t>> {
        self.nested(|parser| {
            parser.joined("or", Form::Or, |parser| parser.joined("and", Form::And, Self::not))
        })
    }

    fn joined(
        &mut self,
        keyword: &str,
        form: fn(Vec<Node<'t>>) -> Form<'t>,
        part: fn(&mut Self) -> Result<Node<'t>>,
    ) -> Result<Node<'t>> {
        let mut parts = vec![part(self)?];
        while self.take(keyword) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Node { at: parts[0].at, form: form(parts) } })
    }

    fn not(&mut self) -> Result<Node<'t>> {
        let at = self.at();
        if self.take("not") {
            return Ok(Node { at, form: Form::Not(self.nested(Self::not)?.into()) });
        }
        let left = self.sum()?;
        let Some(comparison) = self.operator(&Comparison::SYMBOLS) else { return Ok(left) };
        Ok(Node { at, form: Form::Comparison(left.into(), comparison, self.sum()?.into()) })
    }

    fn sum(&mut self) -> Result<Node<'t>> {
        self.chain(&Arithmetic::SUMS, |parser| parser.chain(&Arithmetic::PRODUCTS, Self::signed))
    }

    fn chain(
        &mut self,
        operators: &[(&str, Arithmetic)],
        operand: fn(&mut Self) -> Result<Node<'t>>,
    ) -> Result<Node<'t>> {
        let (first, mut rest) = (operand(self)?, Vec::new());
        while let Some(operator) = self.operator(operators) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Node { at: first.at, form: Form::Arithmetic(first.into(), rest) }
        })
    }

    fn signed(&mut self) -> Result<Node<'t>> {
        let at = self.at();
        match self.operator(&Arithmetic::SUMS) {
            Some(Arithmetic::Subtract) => Ok(Node { at, form: Form::Negative(self.operand()?.into()) }),
            _ => self.operand(),
        }
    }

    fn operand(&mut self) -> Result<Node<'t>> {
        let at = self.at();
        let form = if let Some(value) = self.literal() {
            Form::Literal(value)
        } else if self.take("(") {
            let inner = self.or()?;
            return self.expect(")").map(|()| inner);
        } else if self.take("[") {
            Form::List(self.separated("]", Self::or)?)
        } else if self.take("{") {
            self.map()?
        } else {
            self.named()?
        };
        Ok(Node { at, form })
    }

    fn named(&mut self) -> Result<Form<'t>> {
        if ["and", "or", "not", "where"].iter().any(|keyword| self.is_next(keyword)) {
            return Err(self.unexpected("a value"));
        }
        let first = self.word("a value")?;
        if self.is_next("(") {
            return Ok(Form::Call(self.call(first)?, self.keys()?));
        } else if first.text.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Ok(Form::Symbol(first.text));
        }
        self.mentions.push(first.text);
        let mut names = vec![first];
        while self.take(".") {
            names.push(self.word("the name of a field")?);
        }
        Ok(Form::Path(names, self.keys()?))
    }

    fn call(&mut self, name: Word<'t>) -> Result<Call<'t>> {
        self.mentions.push(name.text);
        self.expect("(")?;
        let argument = |parser: &mut Self| match parser.tokens[..] {
            [.., (_, Token::Symbol("=")), (at, Token::Word(text))] => {
                parser.tokens.truncate(parser.tokens.len() - 2);
                Ok((Some(Word { at, text }), parser.or()?))
            }
            _ => Ok((None, parser.or()?)),
        };
        Ok(Call { name, arguments: self.separated(")", argument)? })
    }

    fn keys(&mut self) -> Result<Vec<Node<'t>>> {
        let mut keys = Vec::new();
        while self.take("[") {
            if keys.len() == MAX_DEPTH {
                return Err(self.too_deep());
            }
            keys.push(self.or()?);
            self.expect("]")?;
        }
        Ok(keys)
    }

    fn map(&mut self) -> Result<Form<'t>> {
        let mut entries = Vec::new();
        while !self.take("}") {
            let no_key = self.unexpected("a key in double quotes, or `}`");
            let Some(Value::Text(key)) = self.literal() else { return Err(no_key) };
            self.expect(":")?;
            entries.push((key, self.or()?));
            self.take(",");
        }
        Ok(Form::Map(entries))
    }

    fn separated<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            if !items.is_empty() && !self.take(",") {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Node<'t>>) -> Result<Node<'t>> {
        if self.depth == MAX_DEPTH {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    fn at(&self) -> usize {
        self.tokens.last().map_or(self.length, |(at, _)| *at)
    }

    fn is_next(&self, wanted: &str) -> bool {
        match self.tokens.last() {
            Some((_, Token::Word(text))) => *text == wanted,
            Some((_, Token::Symbol(text))) => *text == wanted,
            _ => false,
        }
    }

    fn take(&mut self, wanted: &str) -> bool {
        self.is_next(wanted) && self.tokens.pop().is_some()
    }

    fn operator<T: Copy>(&mut self, operators: &[(&str, T)]) -> Option<T> {
        operators.iter().find(|(symbol, _)| self.take(symbol)).map(|(_, operator)| *operator)
    }

    fn literal(&mut self) -> Option<Value<'static>> {
        match self.tokens.pop_if(|(_, token)| matches!(token, Token::Literal(_)))? {
            (_, Token::Literal(value)) => Some(value),
            _ => None,
        }
    }

    fn word(&mut self, wanted: &str) -> Result<Word<'t>> {
        let Some(&(at, Token::Word(text))) = self.tokens.last() else { return Err(self.unexpected(wanted)) };
        self.tokens.pop();
        Ok(Word { at, text })
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn end(&self, wanted: &str) -> Result<()> {
        if self.tokens.is_empty() { Ok(()) } else { Err(self.unexpected(wanted)) }
    }

    fn unexpected(&self, wanted: &str) -> Mistake {
        let (found, help) = match self.tokens.last() {
            None => ("the end".to_owned(), ""),
            Some((_, Token::Literal(value))) => (value.type_name().to_owned(), ""),
            Some((_, Token::Symbol("="))) => ("`=`".to_owned(), "compare with `==`"),
            Some((_, Token::Symbol("=>"))) => ("`=>`".to_owned(), "Otolith has no lambdas"),
            Some((_, Token::Symbol(text))) => (format!("`{text}`"), ""),
            Some((_, Token::Word(text))) => (format!("`{text}`"), ""),
        };
        Mistake::new(self.at(), format!("expected {wanted}, but found {found}"), help)
    }

    fn too_deep(&self) -> Mistake {
        Mistake::new(
            self.at(),
            format!("this nests deeper than {MAX_DEPTH} levels"),
            "keep a part in `cache`",
        )
    }
}
