-- A young tenant has too little text to show which words are common, so these English ones always are.
-- They are stemmed, so one form stands for the others. None names an illness, a belief, a food or a place.
CREATE FUNCTION comind_private.everyday_words() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'a an the and or but if so as at by for from in into of on to with about i me my we us our you your he him his '
    'she her it its they them their this that these those am is are was were be been do does did have has had not no '
    'what when where which who why how there here then than too very just also can could may might must shall should '
    'will would ll re ve m d s t don doesn didn isn aren wasn won let '
    -- Talking with an assistant.
    'hello hi hey bye yes yeah ok okay oh wow sure please thank thanks sorry welcome glad happy hope wish appreciate '
    'user assistant help helpful note remember remind reminder memory mention ask question answer reply respond '
    'response say said tell told talk speak chat discuss explain describe share suggest suggestion recommend '
    'recommendation advice tip idea option example detail information fact point topic subject message request '
    'understand understood acknowledge confirm agree certainly definitely absolutely course '
    -- Verbs.
    'add allow appear apply arrive avoid become became begin began believe bring brought build built buy bought call '
    'care carry catch cause change check choose chose choice come came compare complete consider continue cost cover '
    'create cut decide depend develop done drink drive eat ate end enjoy ensure expect experience explore fall feel '
    'felt fill find found finish fit focus follow forget get got give gave given go goes went gone grow guess handle '
    'happen hear heard hold improve include increase involve join keep kept know knew known lead learn leave left '
    'like listen live look lose lost love make made manage mean meant meet met miss move need notice offer open close '
    'pay paid pick plan play prefer preference prepare provide put reach read realize receive reduce relate remain '
    'require return run ran save see saw seen seem send sent set show sit sound spend spent stand start stay stop '
    'support take took taken think thought try turn update use visit wait walk want watch wonder work worry write '
    'wrote written '
    -- Time and number.
    'time today tonight tomorrow yesterday morning afternoon evening night day daily week weekend month year hour '
    'minute second moment ago soon early earlier late later lately recent recently current currently now next last '
    'past future always never often sometimes usually already still yet ever since long short date schedule '
    'one two three four five six seven eight nine ten first third half couple number many much several lot little bit '
    'less least enough every another else whole single '
    'anything everything nothing something anyone everyone someone '
    -- Qualities.
    'good great nice fine well better best bad worse right wrong true real big large small high low new old young '
    'easy easier hard difficult simple quick fast slow different similar important interesting useful possible likely '
    'able available ready free full clear certain specific general special particular main major common usual regular '
    'personal local popular perfect excellent amazing awesome wonderful fantastic cool fun excited favourite favorite '
    'actual actually really quite rather pretty maybe perhaps probably especially exactly almost even however '
    'although though instead whether either within without around along across away back together forward ahead '
    'near top '
    -- Things.
    'thing way kind type sort part piece item list step place area side case reason result problem issue matter need '
    'goal task project process progress level amount size order line form name word story life world people person '
    'friend family group team home house room job business company service product system program code file app '
    'online book game food water car city trip event activity mind hand head chance effort effect benefit quality '
    'value variety range style feature base approach method resource opportunity challenge attention sense '
    'additional addition overall '
    -- The general vocabulary of advice and explanation.
    'ability absolute accept access accessible accommodate accomplish according account accurate achieve act action '
    'active adapt address adequate adjust admit advance advantage affect afford affordable age aim alone alternative '
    'analysis analyze annual anyway anywhere apart apparently appeal application appropriate approximately argue '
    'arrange article aspect assess assist associate assume attach attempt attend attitude attract audience authentic '
    'automatic average aware background balance basic basically basis beautiful beginner behavior behind belong below '
    'beside beyond blend block board body boost bother bottom boundary box brand break brief bright brilliant broad '
    'browse budget bunch busy button calculate calm capable capacity capture careful carefully category celebrate '
    'center central channel character charge cheap circumstance claim clarify class classic clean clearly click '
    'collect collection color combination combine comfort comfortable comment commit commitment communicate '
    'communication community compatible competitive complex component comprehensive concept concern conclusion '
    'condition confidence confident confuse connect connection consistent consistently constant consult contact '
    'contain content context contribute control convenient conversation convert copy core corner correct count '
    'country creative creativity critical crucial culture cultural curious custom customer customize cycle data deal '
    'decent decision dedicate deep define degree delay deliver demand demonstrate description design desire despite '
    'determine development device difference direct direction directly discover discussion display distance dive '
    'diverse divide document double doubt draw dream drop due durable duration dynamic eager earn ease easily edge '
    'edit effective effectively efficient element eliminate email emphasize enable encounter encourage energy engage '
    'enhance enjoyable enter entire entirely environment equal equipment essential essentially establish estimate '
    'evaluate eventually evidence exact exception exchange exciting exercise exist expand expectation expensive '
    'experiment expert explanation express extend extent extra extremely eye face factor fail fair fairly familiar '
    'famous fascinating feedback fewer field figure final finally firm fix flexible flow format former fortunately '
    'foundation frequency frequent frequently fresh front fully function fundamental further furthermore gain gap '
    'gather gear generally generate gentle gently gift global gradually ground growth guarantee guidance guide '
    'guideline habit hang heavy hesitate hidden highlight highly history hit honest honestly hopefully host huge '
    'ideal ideally identify ignore image imagine immediate immediately impact implement importance impossible impress '
    'impressive improvement incorporate incredible indeed independent indicate individual industry influence inform '
    'initial input inside insight inspiration inspire install instance instruction integrate intend intention '
    'interact interaction interest internal international introduce introduction invest invite journey jump key '
    'knowledge label lack language lay layer layout length lesson lie lift light limit link load locate location '
    'logic lovely luck lucky machine mainly maintain maintenance majority manner map mark market match material '
    'maximize maximum meaningful measure media medium member middle minimal minimize minimum minor mistake mix mode '
    'model moderate modern modify money monitor mostly motivate motivation movement multiple narrow national natural '
    'naturally nature navigate nearby nearly necessarily necessary negative neither network normal normally notable '
    'numerous object objective observe obtain obvious obviously occasion occasionally occur office official once '
    'ongoing operate opinion opposite optimal optimize optional organization organize original originally otherwise '
    'outcome outdoor outline output outside overcome overview overwhelm pace pack page pair paper participate '
    'particularly partner pass passion path patience patient pattern percent perform performance period permanent '
    'personally perspective phase phone photo phrase physical picture plain platform pleasant pleasure plenty plus '
    'policy portion position positive possibility possibly post potential potentially power powerful practical '
    'practice precise preparation presence present pressure prevent previous previously price primarily primary '
    'principle print prior prioritize priority probable proceed produce production productive professional profile '
    'promise promote prompt proper properly property protect protection prove public pull purchase purpose pursue '
    'push quantity quickly quiet raise random rare rarely rate rating reaction reader reality realistic reasonable '
    'recall recognize record refer reference refine reflect refresh regard regardless region regularly relationship '
    'relative relatively relax release relevant reliable rely remove repeat replace report represent requirement '
    'research reserve resolve respect responsibility responsible rest retain reveal review reward rich rise risk role '
    'rough roughly round routine rule rush safe safety sample satisfy scale scene scope score screen search season '
    'section secure seek select selection separate sequence series serious seriously serve session setting settle '
    'setup shape shift shop sign signal significant significantly similarly simply site situation skill skip slightly '
    'smart smooth social soft solid solution solve somehow somewhat somewhere source space specifically speed split '
    'spot spread stable stage standard state statement status steady stick stock store straight straightforward '
    'strange strategy strength stress strong strongly structure struggle study stuff submit succeed success '
    'successful sudden suddenly sufficient suit suitable summarize summary super supply suppose surface surprise '
    'surround switch table tackle tailor target taste teach technical technique technology temporary tend term '
    'terrible test text theme theory therefore thorough thoroughly thoughtful throughout throw tie tiny tired title '
    'tone tool total totally touch tough tour toward track traditional train transfer transform transition travel '
    'treat trend trick tricky trouble truly trust truth twice typical typically ultimate ultimately unable '
    'unfortunately unique unit unless unlike unusual upcoming upgrade upon usage utilize valid valuable various vary '
    'version via video view virtual visible visual vital voice volume wake warm warn waste wear website weight '
    'whatever whenever whereas wherever wide widely willing win window wise worth ';

-- Anyone may name a day or a month, so one of these alone does not show that a memory was used.
CREATE FUNCTION comind_private.calendar_words() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'monday tuesday wednesday thursday friday saturday sunday '
    'january february march april june july august september october november december';

-- In a note with one of these, any word may be the secret.
CREATE FUNCTION comind_private.secret_words() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'code codename codeword confidential key login passcode passphrase password pin secret token username word';

CREATE FUNCTION comind_private.english_stems(p_text text) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN tsvector_to_array(to_tsvector('english', bare_words(fold(p_text))));
