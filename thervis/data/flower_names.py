"""The customary names of Oxford 102 Flowers' classes. Its label file has only their numbers."""

FLOWER_NAMES = """
pink_primrose hard_leaved_pocket_orchid canterbury_bells sweet_pea english_marigold tiger_lily
moon_orchid bird_of_paradise monkshood globe_thistle snapdragon colts_foot king_protea
spear_thistle yellow_iris globe_flower purple_coneflower peruvian_lily balloon_flower
giant_white_arum_lily fire_lily pincushion_flower fritillary red_ginger grape_hyacinth corn_poppy
prince_of_wales_feathers stemless_gentian artichoke sweet_william carnation garden_phlox
love_in_the_mist mexican_aster alpine_sea_holly ruby_lipped_cattleya cape_flower great_masterwort
siam_tulip lenten_rose barbeton_daisy daffodil sword_lily poinsettia bolero_deep_blue wallflower
marigold buttercup oxeye_daisy common_dandelion petunia wild_pansy primula sunflower pelargonium
bishop_of_llandaff gaura geranium orange_dahlia pink_yellow_dahlia cautleya_spicata
japanese_anemone black_eyed_susan silverbush californian_poppy osteospermum spring_crocus
bearded_iris windflower tree_poppy gazania azalea water_lily rose thorn_apple morning_glory
passion_flower lotus toad_lily anthurium frangipani clematis hibiscus columbine desert_rose
tree_mallow magnolia cyclamen watercress canna_lily hippeastrum bee_balm ball_moss foxglove
bougainvillea camellia mallow mexican_petunia bromelia blanket_flower trumpet_creeper
blackberry_lily
""".split()  # noqa: SIM905
