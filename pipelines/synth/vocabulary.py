"""The words of synthetic text: 18 terms for each field, and filler that all fields share."""

# In the order of COARSE_FIELDS. Each term also names a level-1 field.
_TERMS = """
painting sculpture poetry theatre music cinema opera portrait gallery dance novel baroque
    fresco aesthetics drawing orchestra museum calligraphy
genome protein species cell enzyme evolution bacteria gene botany insect chromosome embryo
    zoology mutation fungus receptor virus larva
marketing accounting brand customer retail management startup advertising logistics auditing
    sales shareholder commerce franchise banking consumer merger entrepreneur
catalyst molecule solvent synthesis acid reagent ligand oxidation titration isomer ester
    chromatography electrolyte benzene reaction hydrolysis amine salt
algorithm software database compiler internet encryption processor cache server programming
    graphics hardware protocol browser query computing bandwidth debugging
inflation wage tariff market taxation monetary unemployment trade price income recession
    currency welfare auction productivity capital poverty subsidy
turbine bridge circuit engine actuator welding gearbox antenna hydraulic vehicle robot
    voltage concrete aircraft sensor pump motor manufacturing
pollution climate emissions wastewater recycling ecosystem wetland ozone biodiversity smog
    landfill conservation pesticide drought compost runoff deforestation sustainability
cartography urban migration landscape region census tourism rural map border settlement
    coast territory city demography island spatial province
earthquake volcano sediment basalt mineral tectonic fossil magma granite glacier erosion
    mantle limestone seismic crust quartz stratigraphy rock
medieval empire dynasty archive colonial war ancient revolution monarchy crusade century
    archaeology chronicle slavery renaissance roman feudal antiquity
alloy ceramic polymer composite graphene coating corrosion steel nanowire crystal fracture
    semiconductor annealing fibre hardness glass titanium film
theorem algebra topology integral manifold matrix prime geometry polynomial conjecture lemma
    calculus equation probability combinatorics proof integer convex
patient surgery cancer therapy diagnosis clinical vaccine diabetes cardiac hospital infection
    tumour nursing dose stroke kidney symptom transplant
ethics metaphysics epistemology morality ontology virtue truth existence logic theology soul
    phenomenology dialectic stoicism scepticism reason idealism wisdom
quantum particle laser galaxy photon relativity plasma magnetism neutrino gravity optics
    electron quark cosmology boson superconductor momentum nuclear
election democracy parliament diplomacy voter government policy sovereignty party treaty
    legislation constitution senate campaign regime referendum lobbying federalism
cognition memory emotion personality anxiety perception behaviour attention motivation trauma
    depression learning empathy childhood stress counselling intelligence mood
inequality gender ethnicity community family class identity religion culture kinship crime
    society race feminism youth marriage norms ethnography
"""
_FILLER = """
the of and in to a for with on by from that is are we this an as at between its these was
study results analysis method approach model data effect evidence new using based show propose
find present review role case system process structure change general recent important large
small different several first further both under during within toward compare measure observe
suggest describe examine develop improve increase reduce problem theory framework factor level
"""

TERMS = _TERMS.split()
TERMS_PER_FIELD = 18
FILLER = _FILLER.split()
