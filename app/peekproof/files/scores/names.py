"""What a column's name says: its part, and whether more of it is known to be no worse."""

import re
from collections.abc import Collection, Container
from string import ascii_lowercase

from peekproof.files.cells import MISSING, plain

_ROLES = {
    "index": r"|#|nr|index|idx|row|(unnamed|index_level)_\d+",
    "fold": r"(cv_|k_?)?(fold|split)(_?(id|no|num|number|index|idx))?",
    "repeat": r"(run|repeat|repetition|rep|seed|trial|iteration|attempt)(_?id)?|random_seed",
    "dataset": r"(data_?set|benchmark|task|corpus)(_name)?",
    "model": r"(model|system|algorithm|classifier|method|variant|group)(_?(name|id))?",
    "item": r"(item|example|sample|instance|case|question|prompt|query|unit|user|patient)(id)?"
    r"|(.*_|q)?id",
    "label": r"(true_|gold_)?label|y|y_true|y_test|(ground_)?truth|target|actual|gold|expected",
    "metric": r"metric(_name)?",
}


def _containing(words: str) -> re.Pattern[str]:
    return re.compile(rf"(.*_)?({'|'.join(words.split())})s?(\d*|_.*)")


# Such a column names the models if it holds text. If it holds numbers, it is a model's scores.
_ARM = re.compile(
    r"(model_)?version|arm|treatment|variation|condition|(test|ab|experiment)_?group"
    r"|llm|provider|checkpoint|approach|estimator"
)
_PERSON = re.compile(r"(user|visitor|customer|patient|member|account)_?(id)?")
_SIZE = re.compile(r"tiny|small|medium|large")
# A series of samples, of questions or of cut-offs, and so not of models.
_SAMPLE = re.compile(
    rf"(.*_)?({_ROLES['repeat']}|rater|annotator|judge|sample)_?(\d+|[a-z])"
    r"|(q|question|item|day|week|top|acc|rouge|bleu)_?\d+|(pass|hits?|recall|ndcg)_(at_)?\d+"
)
CURVE = re.compile(r"(.*_)?(epoch|step)")
# A word for a model's place in a comparison, and those for its make.
_PART = re.compile(
    r"(old(er)?|new(er|est)?|base(line)?|candidate|control|treatment|before|after|champion"
    r"|challenger|model|system|pred|prediction|current|previous|prod|production|ours|proposed"
    r"|placebo"
    rf"|{_SIZE.pattern}|(fine)?tuned|distilled|quantized|(v|m|variant|version)(?=\d))\d*"
)
_MAKES = (
    "ensemble linear logistic logreg ridge lasso sv[mcr] [kc]?nn rnn lstm gru mlp rf forest trees? "
    "c4 j48 nb bayes lda qda gbm xgb(oost)? lgbm lightgbm catboost adaboost boosting bagging arima "
    "prophet transformer (distil|ro|de|al)?berta? t5 vit resnet vgg efficientnet mobilenet yolov? "
    "(chat)?gpt(4o)? claude sonnet opus haiku gemini gemma llama mi[sx]tral qwen deepseek phi bm25 "
    "o[134] grok falcon olmo pythia whisper unet densenet convnext swin xlnet xlmr? electra bart "
    "ernie minilm mpnet longformer fasttext inception alexnet deit"
)
_EDITION = "random|instruct|chat|it|mini|turbo|pro|flash|uncased|openai|anthropic|google|meta"
_BESIDE_A_MAKE = re.compile(rf"\d.*|.|decision|extra|naive|gradient|regression|{_EDITION}")
_MODEL_WORD = re.compile(rf"{_PART.pattern}|({'|'.join(_MAKES.split())})\d*")
# Such as ROCKET, TabNet and catch22, unlike the words that describe a row.
_COINED = re.compile(r"[^\W_][A-Z]|[^\W_\d]\d")
SCORE = re.compile(r"score|value")
PREDICTION = re.compile(r"prediction|pred|y_pred")
PREDICTED = _containing("pred prediction predicted")
OUTPUT = _containing("pred prediction predicted output response prob proba probability logit")
ANSWER = re.compile(
    r"((correct|gold|true|right|expected|reference)_)(answer|option|choice|class|output|value)"
    r"|answer(_key)?|solution|class|true|observed|obs"
)
FAILURES = _containing("no not non un fail failed failure miss misses wrong incorrect loss losses")
FOLD = re.compile(r"((cv_?)?fold|split|cv|k)_?\d+")
CORRECTNESS = _containing(
    "correct correctness right acc accuracy score match pass passed hit ok em"
)
_LENGTH = _containing("token char word length byte")
_TRIALS = _containing(
    "n count total visitor user session impression trial exposure exposed view sent recipient "
    "sample size visit participant traffic attempt denominator"
)
_COUNTED = (
    "conversion converted success successes succeeded correct right passes passed solved resolved "
    "win won hit click clicked order purchase purchased purchaser bought buyer signup sign "
    "subscriber subscribed registration install lead booking open opened retained churned error "
    "failure failed wrong incorrect bounce"
)
_COUNT = re.compile(
    r"((n|num|number|no(?=_of)|count|total|unique)_(of_)?)?"
    rf"(?P<what>({'|'.join(_COUNTED.split())})(_up)?)s?(_(count|total|users))?"
)
_AVERAGE = _containing("mean avg average median per aov arpu")
_RATE = _containing("rate pct percent percentage share acc accuracy ctr cvr")
_DEVIATION = _containing("error err residual resid deviation bias")
_SPREAD = _containing("std stdev stddev sd se sem stderr var variance ci")
_ERRORS = (
    "error err loss losses latency latencies [nr]?msl?e n?mae [sw]?mape mase rmspe [wct]er "
    "perplexity ppl bpb bpc nll logloss brier ece crps fid lpips deviance regret fpr fnr runtime "
    "response_time fehler(rate|quote)? erreur latenz laufzeit"
)
_LOWER_WORDS = _ERRORS + (
    " time duration seconds sec ms cost price usd entropy distance failure fail failed miss misses "
    "churn churned bounce bounced crash crashes toxic toxicity hallucination hallucinated refusal "
    "refused wrong incorrect defect violation unsubscribed? rank memory token risk attack"
)
_ERROR, _LOWER = _containing(_ERRORS), _containing(_LOWER_WORDS)
_HIGHER_WORDS = (
    "score value acc accuracy auc auroc auprc roc f f1 fscore precision recall sensitivity "
    "specificity bleu chrf rouge rougel meteor comet bertscore ndcg map mrr hit iou miou dice psnr "
    "ssim r2 mcc kappa correlation pearson spearman similarity em exact match correct correctness "
    "pass passed success successes solved resolved win reward rating grade graded quality "
    "helpfulness relevance faithfulness revenue profit conversion converted purchase order click "
    "ctr retention retained signup sale throughput result choice include bought "
    "purchased clicked kept mark ok right outcome verdict relevancy"
)
_HIGHER = _containing(_HIGHER_WORDS)
_ANY_SCORE = re.compile(r"(score|value|result|outcome|verdict|rating|grade|mark)s?")
# These say nothing against a higher score, in any company.
_NEUTRAL_WORDS = (
    "% ↑ is at of per k top mean avg average median total overall final macro micro weighted "
    "balanced norm normalized strict loose level rate percent pct point metric test val valid "
    "validation dev train cv eval judge rater human llm answer qa fact task user run seed prompt "
    "agent rag net boost checkpoint ckpt variant version group arm shot higher greater better up "
    "increase max maximi[sz]e cot context cosine"
)
_KNOWN = re.compile(
    rf"({'|'.join(f'{_HIGHER_WORDS} {_NEUTRAL_WORDS}'.split())})s?\d*|{_MODEL_WORD.pattern}"
    rf"|{_EDITION}|\d\d?|100|20\d+|\d+[bko]"
)
# A word or a sign such as $, and where one word may have been joined to the next.
_TERM = re.compile(r"[^\W_]+|[^\w\s.,:;()\[\]@/+=-]")
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(\d+|^old|^new|old$|new$)")
_CAPTION = re.compile(
    r"(.*_)?(unit|uom|currency|measure(ment)?|metric|kpi|scoring|scorer|criterion|objective|goal"
    r"|direction|better|m(in|ax)imi[sz]e)s?(_name|_type)?|score_(name|type)"
)
_VAGUE_CAPTION = re.compile(r"name|key|type|kind|mode|stat(istic)?|quantity|variable|evaluator")
_DETAIL = _containing(
    "n num count total token length len size word char latency time duration seconds ms cost price "
    "epoch step temperature temp difficulty level weight age year month day date timestamp diff "
    "difference delta gain improvement change std stderr sd se variance confidence prob "
    "probability p is has flag rank param visitor user session conversion best worst max min"
)
# These tell apart two sides of one model or of one item.
_SIDE = _containing(
    "train training val valid validation human judge outcome lower upper height width macro micro "
    "weighted strict loose norm"
)
_QUALITY = _containing(r"[a-z]+(ness|ity|ety|[ae]nc[ey]) grammar style tone cider spice")

_SUMS_UP = (
    r"totals?|sum|summe|gesamt|average|avg|mean|median|geo_?mean|overall|std|stdev|sd|wins?|losses"
    r"|ties|rank(s|ing)?|w/[tl]/[tl]|mittelwert|durchschnitt|moyenne|promedio"
)
_QUALIFIES = r"grand|macro|micro|weighted|geometric|geo|dev|all|of|no|number|tie|loss|rate|score"
_SUMMARY = re.compile(
    rf"\W*(({_QUALIFIES})[\W_]+)*({_SUMS_UP})([\W_]+({_SUMS_UP}|{_QUALIFIES}|acc(uracy)?|error))*"
    r"\W*(\(.*\))?"
)
_FOOTER = re.compile(r"\W*(best|acc(uracy)?|params?|parameters|p.?value|improvement)\W*(\(.*\))?")
_SAYS_LOWER = re.compile(
    r"[↓$€£¥₹]|(lower|smaller|less)[\W_]+(is[\W_]+)?better"
    r"|[(\[](s|min|[μun]s|minimi[sz]e|lower|decrease)(/op)?[)\]]"
)
_ERROR_LOG = _containing("error errored exception traceback")
_WELL = re.compile(r"ok|success(ful)?|succeeded|completed?|done|finished|no.error")
_YES = {"true", "yes", "1", "1.0"}
_NO = {"false", "no", "0", "0.0", "-1"}
# What MLflow, and Weights & Biases, put before a run's settings.
_TRACKED = re.compile(r"^(params|config)\.(?=.)")
# Not in `mAP` or `mIoU`.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]{2})|(?<=[a-z]{2})(?=[A-Z])")


def word(name: str) -> str:
    """A name with its case and punctuation evened out: `docId` and `Doc ID` are `doc_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", name.strip())
    # `newRMSE` is two words, but `TimesNet` is one model.
    if re.match(r"[a-z]|Old|New|Baseline|Model", spaced):
        spaced = _HUMP.sub("_", spaced)
    return re.sub(r"[\s.:_()\[\]@/-]+", "_", plain(spaced)).strip("_")


def role_of(name: str) -> str | None:
    said = word(_TRACKED.sub("", name))
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, said)), None)


def models_among(titles: list[str], correlated: Container[str] = ()) -> list[bool]:
    """Whether each is plainly a model's name: by itself, or as one of a series such as A, B, C.

    Being `correlated` with the others is not enough, since so is a row's difficulty.
    """
    own = differences(titles)
    if _are_a_series(own):
        return [not _SAMPLE.fullmatch(word(title)) for title in titles]
    shared = set.intersection(*(set(words(title)) for title in titles))
    are_called_models = not shared.isdisjoint(("model", "pred", "prediction"))
    # A pair such as old and new is a whole comparison, beside which a strange name is suspect.
    has_pair = sum(len(rest) == 1 or _is_made_of(_PART, rest) for rest in own) > 1
    sizes = [title for title in titles if _SIZE.fullmatch(word(title))]
    plainly = [
        _is_made_of(_MODEL_WORD, title)
        or _is_made_of(_MODEL_WORD, rest)
        or (are_called_models and not has_pair)
        or (title in correlated and not has_pair and bool(_COINED.search(title)))
        for title, rest in zip(titles, own, strict=True)
    ]
    # A size with no other beside it may be the row's.
    return [is_plain and [title] != sizes for title, is_plain in zip(titles, plainly, strict=True)]


def may_be_a_pair(titles: list[str]) -> bool:
    """Two columns are the usual pair of models, unless named as two sides or qualities of one."""
    own = differences(titles)
    if _are_a_series(own):
        return all(models_among(titles))
    return not any(_SIDE.fullmatch(each) or _QUALITY.fullmatch(each) for each in own)


def _are_a_series(own: list[str]) -> bool:
    return not any(own) or sorted(own) == list(ascii_lowercase[: len(own)])


def _is_made_of(known: re.Pattern[str], title: str) -> bool:
    """`new_model` and `llama_70b` are made of models' words, and `llama_cached` is not."""
    said = [each for each in words(title) if not _BESIDE_A_MAKE.fullmatch(each)]
    return bool(said) and all(map(known.fullmatch, said))


def is_summary(name: str) -> bool:
    """Whether a row or a column so named is made from the others, as `Avg. rank` is."""
    return len(name) < 60 and bool(_SUMMARY.fullmatch(plain(name)))


def is_margin(name: str) -> bool:
    return is_summary(name) or words(name)[:1] == ["all"]


def is_footer(name: str) -> bool:
    """Whether a row so named, below the scores, is about the models and is no score."""
    return is_summary(name) or (len(name) < 60 and bool(_FOOTER.fullmatch(plain(name))))


def is_detail(name: str) -> bool:
    """Whether it sounds like a fact about a row, such as `n_tokens`, or like a sum of the row."""
    return len(name) > 1 and (bool(_DETAIL.fullmatch(word(name))) or is_summary(name))


def is_measure(name: str) -> bool:
    """Whether it holds the name of a metric, such as `f1`."""
    return len(name) > 1 and (bool(_HIGHER.fullmatch(word(name))) or sounds_lower(name))


def is_a_model(name: str) -> bool:
    return _is_made_of(_MODEL_WORD, name)


def is_deviation(name: str) -> bool:
    """Whether it may be an error that can fall on either side of the truth."""
    return bool(_DEVIATION.fullmatch(word(name)))


def is_arm(name: str) -> bool:
    return bool(_ARM.fullmatch(word(name)))


def is_person(name: str) -> bool:
    return bool(_PERSON.fullmatch(word(name)))


def is_result(name: str) -> bool:
    """Whether it is named as a metric, or as something that people do, such as `opened`."""
    return is_measure(name) or counts_successes(name)


def counts_trials(name: str) -> bool:
    return bool(_TRIALS.fullmatch(word(name))) and not _LENGTH.fullmatch(word(name))


def counts_successes(name: str) -> bool:
    return bool(_COUNT.fullmatch(word(name)))


def is_size(name: str) -> bool:
    """Whether it is a sample's size or its spread."""
    return bool(_SPREAD.fullmatch(word(name))) or (
        counts_trials(name) and not counts_successes(name)
    )


def is_an_outcome(name: str) -> bool:
    """Whether a row so named is one of a table of outcomes."""
    return bool(FAILURES.fullmatch(word(name))) or counts_successes(name)


def is_rate(name: str) -> bool:
    return "%" in name or bool(_RATE.fullmatch(word(name)))


def is_average(name: str) -> bool:
    """Whether it is a mean of amounts. Unlike a rate, that does not tell its spread."""
    return bool(_AVERAGE.fullmatch(word(name))) and not is_rate(name)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", word(name))


def differences(titles: list[str]) -> list[str]:
    """The titles without the words that all of them have: `old` of `old_f1` and `new_f1`."""
    common = set.intersection(*(set(words(title)) for title in titles))
    stems = {re.sub(r"\d+$", "", word(title)) for title in titles}
    if len(stems) == 1:
        return [""] * len(titles)
    return ["_".join(w for w in words(title) if w not in common) for title in titles]


def sounds_lower(name: str) -> bool:
    return bool(_LOWER.fullmatch(word(name))) or says_lower(name)


def _terms(name: str) -> set[str]:
    """`DriftA` and `drift2` hold `drift`, but a known word such as `mAP` stays whole."""
    split = ([t] if _KNOWN.fullmatch(plain(t)) else _JOINT.split(t) for t in _TERM.findall(name))
    return {plain(term) for parts in split for term in parts if term}


def permits_higher(*titles: str) -> bool:
    """Whether every word that the titles share is known to leave a higher score the better."""
    if all(
        word(title).startswith(("neg_", "test_neg_")) and names_an_error(title) for title in titles
    ):
        return True  # As scikit-learn turns an error into a score.
    return all(map(_KNOWN.fullmatch, set.intersection(*map(_terms, titles))))


def is_good(name: str) -> bool:
    """Whether it names a score of which more is better, as a bare `mean` does not."""
    if count := _COUNT.fullmatch(word(name)):
        name = count["what"].replace("_", "")
    return permits_higher(name) and (any(map(_HIGHER.fullmatch, _terms(name))) or is_measure(name))


def names_a_metric(*titles: str) -> bool:
    """Whether all hold the name of a good metric, such as `f1`. A `score` could be of anything."""
    shared = set.intersection(*map(_terms, titles))
    return any(_HIGHER.fullmatch(term) and not _ANY_SCORE.fullmatch(term) for term in shared)


def says_lower(text: str) -> bool:
    return bool(_SAYS_LOWER.search(plain(text)))


def is_another_score(name: str) -> bool:
    """`success` may rather say whether the run ended."""
    return is_a_model(name) or (is_good(name) and not says_all_is_well(name))


def is_caption(name: str, cells: Collection[str]) -> bool:
    """Whether a column with these different cells describes the score. A `unit` may be an id."""
    if len(cells) == 1:
        return bool(_CAPTION.fullmatch(word(name)) or _VAGUE_CAPTION.fullmatch(word(name)))
    return bool(_CAPTION.fullmatch(word(name))) and not any(map(str.isdigit, "".join(cells)))


def caption_permits_higher(name: str, cell: str) -> bool:
    """For `unit` with `%`, or `lower_is_better` with `false`."""
    if cell in _NO:
        return says_lower(name)
    return permits_higher(name if cell in _YES else cell)


def says_all_is_well(cell: str) -> bool:
    return not word(cell) or plain(cell) in {*MISSING, *_NO} or bool(_WELL.fullmatch(plain(cell)))


def logs_errors(name: str, cells: list[str]) -> bool:
    """Whether a column says outright how each run ended, as one that is often `ok` does."""
    often_well = 4 * sum(bool(_WELL.fullmatch(plain(cell))) for cell in cells) > len(cells)
    return often_well or bool(_ERROR_LOG.fullmatch(word(name)))


def names_an_error(title: str) -> bool:
    """For a data set's name, in which a word such as `churn` is only its topic."""
    title = word(title[:500])
    return bool(_ERROR.fullmatch(re.sub(r"\W+", "_", title)) or _SAYS_LOWER.search(title))
