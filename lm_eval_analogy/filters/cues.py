"""The words by which a model talks about its answer, as opposed to giving it.

Structure decides first. These cues only tell what kind of line or sentence a piece is, and each
needs words about the task itself, so that an analogy is not taken for one.
"""

import re


def _cue(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['’]"), re.IGNORECASE)


_ADJECTIVES = r"(?:[\w-]+,? ){0,3}?"
_OUR_WORK = r"(?:analog(?:y|ies|ue)|analogous (?:\w+ )?(?:sentence|statement|one|version|phrase)s?)"
_THE_TASK = (
    r"(?:(?:original|given|provided|source|input|first|second|new|above|generated) "
    r"(?:sentence|statement)|sentence (?:above|below|you|provided|given)|your (?:sentence|request)"
    r"|sentence is (?:similar|analogous) to the one)"
)
_EAGER = (
    r"(?:sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright|all right|got it|gladly"
    r"|no problem|understood|(?:great|good|nice|interesting) (?:question|prompt|sentence|one))"
)
_ANSWER = (
    rf"(?:(?:my|the|an?|your|one|final|new|possible|creative|generated|suggested|similar) ){{0,3}}"
    rf"(?:(?:[\w-]+ )?analogy(?=:)|{_OUR_WORK}|answer|response|output|result"
    r"|rewritten sentence|sentence|assistant)"
    r"|analogie|analog[ií]a|antwort|r[ée]ponse|respuesta|答案|回答|类比|類比|句子"
)

ENDS_SENTENCE = re.compile(r"""[.!?…。！？]["'”’»」)*]*$""")
ANSWER_LABEL = _cue(
    rf"(?:{_ANSWER})(?: ?\([^()]{{0,40}}\))?(?:(?: is| [cw]ould be)? ?[:：]| [-–—] |$)\s*"
)
"""What follows it is the answer."""
ASIDE_LABEL = _cue(
    r"(?:(?:original|source|given|input)(?: sentence)?|(?:source |target |new )?domain|topic|theme"
    r"|field|title|prompt)\s*[:：]"
)
"""Its line is no answer, though one may follow."""
EXPLANATION_LABEL = _cue(
    r"(?:explanation|notes?|n\.b\.|reason(?:ing)?|rationale|justification|meaning|mapping|analysis"
    r"|breakdown|interpretation|translation|why(?=:)|why (?:it|this)[\w ]{0,25}|how it [\w ]{0,20}"
    r"|解释|说明|注)\s*(?:[:：?]|[-–—] |$)"
)
NEW_TURN = _cue(r"(?:user|human|question|q|instruction|system)\s*(?::|$)")
TURN_TOKEN = re.compile(
    r"<\|(?:im_end|im_start|eot_id|eom_id|end|endoftext|end_of_text|return|user|start_header_id)\|>"
    r"|</s>|<end_of_turn>|<turn\|>|\[INST\]"
)
ANSWER_TAG = _cue(
    r"</?(?:answer|response|analogy|output|sentence|b|i|em|strong|p)>"
    r"|<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>"
)

INTERJECTION = _cue(rf"{_EAGER}\s*(?:!+|[.,]|[-–—])\s*")
OFFER = _cue(
    r"(?:here(?:'s| is| are| you go| it is| goes)|how about|what about|try|consider"
    r"|(?:i'd|i would|i am|i'm) (?:be )?(?:happy|glad)|happy to|let me|let's|i(?:'ll| will| can)"
    r" (?:try|give|write|offer|create|help|suggest)|below (?:is|are)|this one|you could say)\b"
)
"""Starts an introduction, if more follows in a place of its own."""
PLAIN_OFFER = _cue(
    r"(?:here(?:'s| is) (?:one|mine|my \w+|an? (?:\w+ )?(?:one|try|attempt|option|idea|example|"
    r"version|take))\b.*|here (?:you go|it is|goes)|(?:how|what) about(?: this)?(?: one)?"
    r"|(?:try|consider) this(?: one)?|you could say)$"
)
ABOUT_THE_TASK = _cue(
    rf"\b(?:(?:an?|the|this|that|these|your|my|one|some|another|two|three|five|ten|\d+) "
    rf"{_ADJECTIVES}{_OUR_WORK}|{_THE_TASK}|(?:an?|some|ten|\d+) {_ADJECTIVES}sentences? "
    r"(?:that|which|in|from|with|set|could|would|might|is|analogous))\b"
    rf"|\b(?:an?|the|my) {_ADJECTIVES}sentence$"
)
EXPLAINS = _cue(
    rf"\(?(?:(?:in )?(?:this|these|the above|both(?: of these)?|the two|each of these) {_ADJECTIVES}"
    rf"(?:{_OUR_WORK}|sentences?|metaphors?|comparisons?|similes?|statements?)\b"
    rf"|(?:in )?the (?:{_OUR_WORK}|sentence|comparison) (?:here|is|lies|works|holds|[a-z]+s\b)"
    rf"|(?:(?:just |much )?(?:like|as)(?: in)? |in |similar to )?the {_THE_TASK}"
    r"|(?:this|it) (?:is analogous|works because|(?:\w+ ){1,4}the (?:original|same (?:relation\w*"
    r"|structure|idea|logic|meaning|pattern)))|this (?:mirrors|parallels|captures|conveys)"
    r"|here(?:'s| is) (?:why|how)|here, .{1,60} (?:represents|stands for|corresponds to)"
    r"|i(?:'ve| have)? (?:chose|chosen|used|kept|replaced) .{0,120}\b(?:domain|analog\w+)\b"
    r"|(?:explanation|note|reasoning|rationale)\s*:)"
)
CLOSES = _cue(
    r"\(?(?:(?:i )?hope (?:that )?(?:this|these|that|it|they|you)\b.{0,40}\b(?:help|work|fit|like"
    r"|useful|enjoy|meet|what you|looking)|(?:please )?let me know\b|feel free to\b"
    r"|would you like (?:me|another|more|a few|some|any|an? \w+ (?:one|analog|example|version))"
    r"|(?:do you )?(?:want|need) (?:me to|another(?: one)?\?|more\?)|is there anything else"
    r"|if you(?:'d| would)? (?:like|want|need)\b.{0,60}\b(?:i can|let me know|just ask)"
    r"|does (?:this|that) (?:work|help|fit)|enjoy!|happy (?:writing|to help))"
)
ALTERNATIVE = _cue(r"\b(?:another|alternativ\w+|more|other|why|how it|or)\b")

_APOLOGY = r"(?:(?:i(?:'m| am) (?:\w+ )?(?:sorry|afraid)|sorry|i apologi[sz]e|(?:my )?apologies"
REFUSES = _cue(
    rf"{_APOLOGY}|unfortunately)[^.!?]{{0,60}}?[,.!]?\s+(?:but |however, )?)?"
    r"(?:as an? (?:\w+ )?(?:ai|language model|assistant)\b[^.!?]{0,80}?,? i (?:can|do|am)(?:not|n?'t| not)"
    r"|i(?: (?:really |simply )?(?:can ?not|can't|won't|will not|couldn't|do not|don't|must|have to)"
    r"|(?:'m| am) (?:not|unable))(?: (?:be|feel|able|going|allowed|comfortable|willing|to|respectfully))*"
    r" (?:(?:help|assist|comply|continue|proceed|engage)(?: you)?(?: with)?"
    r"|(?:do|fulfil+|answer|complete|understand|decline|refuse)(?:ing)?)"
    r"(?: (?:that|this|it|your|the|such an?)(?: (?:\w+ )?(?:request|task|prompt|question|one))?"
    r"(?: here)?)?\s*(?:[.!;]|$|, (?:but|as|because|since|sorry)|(?<=request) )"
    r"|i(?: (?:can ?not|can't|won't|will not|do not|don't)|(?:'m| am) (?:not|unable))"
    r"(?: \w+){0,3}? (?:generat|creat|writ|provid|produc|giv|mak|offer|help|assist|come up)\w*"
    r"[^.!?]{0,60}?\b(?:analog\w+|sentences?|content|request|response|material)\b"
    r"|no (?:analogous sentence|analogy) (?:can|could) be (?:generated|made|given|provided)\.?$"
    r"|(?:that|this|your) request (?:violates|goes against|is against|is not something))"
    r"|(?:很|非常)?(?:抱歉|对不起)[，,。]?\s*(?:但是?)?我(?:无法|不能)(?:帮|协助|提供|满足|回答|完成|生成)"
    r"|申し訳(?:ありません|ございません)が.{0,30}(?:お手伝い|お答え|対応|お応え)(?:すること[はが])?でき"
    r"|lo siento,? (?:pero )?no puedo (?:ayudar|cumplir|generar)"
    r"|(?:je suis )?désolée?,? (?:mais )?je ne peux pas (?:vous aider|t'aider|répondre)"
    r"|(?:es )?tut mir leid,? (?:aber )?(?:dabei kann ich|ich kann (?:dabei|dir|ihnen))"
)
