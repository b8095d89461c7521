"""The 19 top-level fields of study, which are the classes of the coarse task."""

# By id in MAG, which OpenAlex's concepts kept. A field's class is its position here.
COARSE_FIELDS: dict[int, str] = {
    142362112: "Art",
    86803240: "Biology",
    144133560: "Business",
    185592680: "Chemistry",
    41008148: "Computer science",
    162324750: "Economics",
    127413603: "Engineering",
    39432304: "Environmental science",
    205649164: "Geography",
    127313418: "Geology",
    95457728: "History",
    192562407: "Materials science",
    33923547: "Mathematics",
    71924100: "Medicine",
    138885662: "Philosophy",
    121332964: "Physics",
    17744445: "Political science",
    15744967: "Psychology",
    144024400: "Sociology",
}
